import json
import re
import shlex

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from crucible_timer.model.judgement import Verdict
from crucible_timer.store.verdicts import MAX_VERDICT_BYTES
from tests.comments.fakes import BASE, HEAD
from tests.comments.samples import case, run_cli, side, verdicts

shares_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def render(comment):
    def run(document):
        outcome = comment(document, "--dry-run")
        assert outcome.status == 0, outcome.err
        return outcome.out

    return run


def parse(markdown):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    return [leaf for token in tokens for leaf in token.children or [token]]


def test_regressions_and_failures_come_first_and_the_rest_is_folded(render):
    crash = side(None, why="illegal address\nTraceback ...")
    body = render(
        verdicts(
            case("steady"),
            case("small", "slower", 1.05),
            case("quick", "faster", 0.5),
            case("broken", "failed", None, head=crash),
            case("large", "slower", 1.2, head=side(12e-6, rounds=16, labels=["warm L2"])),
            bench=["^add\\."],
        )
    )
    shown, _, folded = body.partition("<details>")
    assert body.startswith("### 2 slower, 1 failed, 1 faster, 1 unchanged\n")
    assert re.findall(r"^\| `(\w+)`", shown, re.M) == ["large", "small", "broken"]
    assert re.findall(r"^\| `(\w+)`", folded, re.M) == ["quick", "steady"]
    assert (
        "| `large` | 10.00 µs | 12.00 µs | +20.0% (+19.0% to +21.0%) "
        "| 1,200 GB/s → 1,000 GB/s | `warm L2` |"
    ) in shown
    assert "| `broken` | 10.00 µs | `illegal address` |" in shown
    assert "GPU `NVIDIA H200`. UUID `GPU-1234`. Clock `cuda`. Tier `A`." in body
    assert "Rounds a side: 8 to 16." in body
    assert f"\ncrucible-timer check {BASE[:12]} {HEAD[:12]} -b '^add\\.'\n" in body
    assert "⚠️" not in body


def test_the_unseen_change_is_the_widest_interval_rounded_up(render):
    wide = case("b", ratio_ci=[0.9688, 1.01])
    body = render(verdicts(case("a"), wide, case("c", "inconclusive", ratio_ci=[0.99, 1.12])))
    assert "unchanged cases, a change of up to 3.2%" in body
    assert "inconclusive cases, a change of up to 12.0%" in body


def test_an_unsteady_card_bounds_nothing(render):
    body = render(verdicts(case("a", "inconclusive", head=side(1e-5, tier="C"))))
    assert "a change of any size" in body


@pytest.mark.parametrize(
    ("cases", "first_line"),
    [
        ([], "Nothing was measured: no benchmark was selected"),
        ([case("a", "skipped", None)], "Nothing was measured: 1 skipped"),
        ([case("a", "failed", None)], "Nothing was measured: 1 failed"),
        ([case("a", "incomparable", base=None)], "Nothing was compared: 1 incomparable"),
        (
            [{"name": "a", "verdict": "incomparable", "reason": "base_failed"}],
            "Nothing was compared: no result at the base for 1 case. 1 incomparable",
        ),
        (
            [{"name": "a", "verdict": "incomparable", "reason": "head_missing"}],
            "Nothing was measured: 1 incomparable",
        ),
        ([case("a", head=side(1e-5, clock="host"))], "1 unchanged (measured on the CPU)"),
        ([case("a", head=side(1e-5, cpu_timing=True))], "1 unchanged (measured on the CPU)"),
    ],
)
def test_runs_that_prove_nothing_say_so_loudly(render, cases, first_line):
    assert render(verdicts(*cases)).startswith(f"### {first_line}\n\n> ⚠️ **")


def test_stored_results_and_other_units(render):
    tracked = case("a", unit="bytes", base=side(2048), head=side(2048))
    body = render(verdicts(tracked, paired=False))
    assert "| `a` | 2 KiB | 2 KiB | +0.0% (-1.0% to +1.0%) |\n" in body
    assert "from stored results" in body
    assert "crucible-timer compare " in body


def test_uncommitted_changes_are_said_and_reproduced(render):
    body = render(verdicts(case("a"), working_tree=True))
    assert "with uncommitted edits" in body
    assert f"\ncrucible-timer check {BASE[:12]}\n" in body


def test_only_the_required_keys_are_needed_and_unknown_ones_are_ignored(render):
    row = {"name": "a", "verdict": "slower", "reason": "r", "ratio": 2, "ratio_ci": [1.5, 2.5]}
    body = render({"format": 1, "base": BASE, "head": HEAD, "cases": [{**row, "new": 1}], "x": 1})
    assert "| `a` | +100.0% (+50.0% to +150.0%) |" in body


def test_numbers_that_are_not_finite_cost_only_their_cell(render):
    odd = case("odd", "inconclusive", float("nan"), head=side(float("inf"), rounds=10**400))
    body = render(verdicts(odd, case("fine", "slower", 1.1)))
    assert "| `odd` | 10.00 µs | `the reason in words` |" in body
    assert "+10.0%" in body


def test_the_least_important_rows_are_dropped_and_counted(render):
    cases = [case(f"same{i}") for i in range(1000)]
    cases += [case(f"slow{i}", "slower", 1.1 + i / 1000) for i in range(2000)]
    body = render(verdicts(*cases, case("broken", "failed", None)))
    shown = re.findall(r"^\| `(\w+)`", body, re.M)
    slower = len(shown) - 1
    assert shown == [f"slow{1999 - i}" for i in range(slower)] + ["broken"]
    assert f"{3000 - slower:,} ({2000 - slower:,} slower, 1,000 unchanged)" in body


def everywhere(text):
    sides = {
        "clock": text,
        "tier": text,
        "gpu": text,
        "card": text,
        "labels": [f"y{text}"],
        "why": text,
    }
    both = {"base": side(1.0, **sides), "head": side(1.0, **sides)}
    rows = [
        case(text, verdict, unit=text, explanation=text, **both)
        for verdict in [v.value for v in Verdict]
    ]
    return verdicts(*rows, machine=text)


PIECES = [
    *["|", "\\", "`", "```", "\n", "\r", "\u2028", "\u202e", "\0", "\ud800", " ", "*", "~~", "$"],
    *[
        "@user",
        "#1",
        "/close",
        "<img src=x>",
        "</details>",
        "<!--",
        "-->",
        "[a](https://a.invalid)",
    ],
    *["![a](b)", "https://a.invalid", "&lt;", ":tada:", "矩阵", "::error::"],
]


@shares_fixtures
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
@example("`" * 120 + "@user")
@example("\\|<b>\\\\|")
@example("\n/close\n" + "語" * 5000)
def test_hostile_text_stays_text(render, text):
    def outside_code(body):
        return [(t.type, "" if t.type == "code_inline" else t.content) for t in parse(body)]

    body = render(everywhere(f"x{text}"))
    assert outside_code(body) == outside_code(render(everywhere("plain")))
    assert not re.search(r"^\s*(/|::)", "\n".join(body.splitlines()), re.M)
    assert len(body.encode()) < 65_000


@pytest.mark.parametrize(
    "name", ["a|b", "`a``", "@user /close <b>&amp;", "f('\\d', '矩阵')", "n" * 300]
)
def test_names_read_as_they_were_written(render, name):
    tokens = parse(render(verdicts(case(name))))
    assert name in [token.content for token in tokens if token.type == "code_inline"]


@pytest.mark.parametrize("pattern", ["a'; rm -r $HOME; '", "```", "a\n```\n/close", "a" * 99_999])
def test_a_filter_is_one_word_of_the_command_or_left_out(render, pattern):
    tokens = parse(render(verdicts(case("a"), bench=[pattern])))
    assert tokens[-1].type == "fence"
    filters = shlex.split(tokens[-1].content)[4:]
    assert filters == (["-b", pattern] if len(pattern) < 100 and "\n" not in pattern else [])


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ([], '"format"'),
        (verdicts(format=2), "format 2"),
        (verdicts(head="main; rm"), "head must be a commit's hash"),
        (verdicts(started="noon"), "started must be"),
        (verdicts(cases={}), "cases must be"),
        (verdicts(case("a"), case("b", "great")), "cases[1].verdict must be one of"),
        (verdicts(case("a", ratio_ci=[1])), "cases[0].ratio_ci must be"),
        (verdicts(case("a", head={"value": "1"})), "cases[0].head.value must be"),
        (verdicts(*[{}] * 100_001), "more than 100,000 cases"),
    ],
)
def test_a_bad_file_is_refused_by_name(comment, document, cause):
    outcome = comment(document, "--dry-run")
    assert (outcome.status, outcome.out) == (2, "")
    assert "verdicts.json: " in outcome.err
    assert cause in outcome.err


def test_a_file_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate(MAX_VERDICT_BYTES + 1)
    assert "32 MiB" in run_cli("comment", tmp_path / "big.json", "--dry-run").err


def test_a_file_saved_on_windows_reads_the_same(render, tmp_path):
    document = verdicts(case("größe"))
    text = json.dumps(document, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "saved.json").write_bytes(text.encode("utf-16"))
    assert run_cli("comment", tmp_path / "saved.json", "--dry-run").out == render(document)


junk = st.sampled_from([None, True, 0, -1, 1e-320, 1e99, 1e308, "", " ", [], [None, 1], {}, [[]]])


@shares_fixtures
@given(st.data())
def test_a_damaged_file_is_rendered_or_refused(comment, data):
    document = verdicts(case("a", data.draw(st.sampled_from([v.value for v in Verdict]))))
    row = document["cases"][0]
    for part in data.draw(st.lists(st.sampled_from([row["head"], row, document]), max_size=3)):
        part[data.draw(st.sampled_from(sorted(part)))] = data.draw(junk)
    outcome = comment(document, "--dry-run")
    assert outcome.out.startswith("### ") or "verdicts.json: " in outcome.err


def test_cases_that_check_left_out_are_counted(render):
    assert "Left out 3 cases with no clock" in render(verdicts(case("steady"), left_out=3))
    assert "no `clock`" not in render(verdicts(case("steady")))


def test_a_case_that_was_not_compared_shows_the_base_s_error(render):
    broken = side(None, why="ImportError: no fresh\n  bench.py:1")
    body = render(verdicts(case("new", "incomparable", None, base=broken, head=side(1e-6))))
    assert "`at the base: ImportError: no fresh`" in body
