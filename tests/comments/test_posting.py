import time

import pytest

from tests.comments.fakes import NUMBER, TOKEN, FakeGitHub, Fault
from tests.comments.samples import case, side, verdicts

SLOWER = verdicts(case("add", "slower", 1.2))


def test_one_comment_is_kept_up_to_date_on_any_page(forge, comment):
    for _ in range(150):
        forge.add("chatter")
    assert "Commented" in comment().out
    for _ in range(150):
        forge.add("more chatter")
    assert "Updated" in comment(SLOWER).out
    assert len(forge.comments) == 301
    assert forge.bodies[150].startswith("### 1 slower\n")


def test_each_machine_or_key_has_its_own_comment(forge, comment):
    for _ in range(2):
        comment(verdicts(case("add"), machine="h100"))
        comment(verdicts(case("add"), machine="h200"))
        comment(verdicts(case("add"), machine="h200"), "--key", "--> odd\nkey")
    assert len(forge.comments) == 3


def test_copies_of_the_marker_are_not_edited(forge, comment):
    comment()
    ours = forge.comments.pop()["body"]
    forge.add(ours)
    forge.add("".join(f"> {line}\n" for line in ours.splitlines()), ours=True)
    forge.add(f"Another workflow echoes:\n{ours}", ours=True)
    forge.add(ours, ours=True, system=True)
    forge.add(None, user=None, author=None)
    before = forge.bodies
    comment(SLOWER)
    assert forge.bodies[:-1] == before
    assert forge.bodies[-1].startswith("### 1 slower")


def test_a_comment_from_an_earlier_release_is_found(forge, comment):
    marker = "<!-- crucible-timer key=2d711642b726b044 run=0 started=1 -->"
    forge.add(f"### 1 faster\r\n\r\n{marker}\r\n", ours=True)
    assert "Updated" in comment(SLOWER, "--key", "x").out


@pytest.mark.parametrize("login", ["octocat", "benchmarks[bot]"])
def test_personal_and_app_tokens_find_their_own_comment(github, comment, login):
    comment()
    github.login = login
    comment()
    comment(SLOWER)
    assert [body.splitlines()[0] for body in github.bodies] == ["### 1 unchanged", "### 1 slower"]


def test_the_jobs_own_token_needs_no_graphql(github, comment, monkeypatch):
    monkeypatch.delenv("GITHUB_GRAPHQL_URL")
    comment()
    assert "Updated" in comment().out


def test_a_rerun_of_an_older_run_leaves_the_newer_comment(forge, comment, setenv):
    setenv({forge.run_variable: "100"})
    comment(SLOWER)
    setenv({forge.run_variable: "99"})
    late = comment(verdicts(case("add"), started="2021-01-01T00:00:00Z"))
    assert (late.status, "newer run" in late.out) == (0, True)
    assert forge.bodies[0].startswith("### 1 slower")
    setenv({forge.run_variable: "101"})
    assert "Updated" in comment(verdicts(case("add"), started="2019-01-01T00:00:00Z")).out


def test_outside_ci_the_start_of_measuring_orders_the_runs(forge, comment):
    comment(SLOWER)
    assert "newer run" in comment(verdicts(case("add"), started="2019-01-01T00:00:00Z")).out


def test_a_date_in_the_future_does_not_freeze_the_comment(forge, comment):
    comment(verdicts(case("add"), started="9999-01-01T00:00:00Z"))
    assert "Updated" in comment(verdicts(case("add"), started=None)).out


def test_a_forks_pull_request_is_found_from_the_event_alone(github, comment, setenv, tmp_path):
    github.open_pull(3, owner="copycat", repo_id=23)
    setenv(github.environ(tmp_path, github.open_pull(NUMBER)))
    setenv({"GITHUB_RUN_ID": "900"})
    assert f"#{NUMBER}" in comment({**SLOWER, "pr": 3, "number": 3}).out
    assert " run=500 " in github.bodies[0]


def test_a_run_of_a_replaced_commit_posts_nothing(github, comment, setenv, tmp_path):
    setenv(github.environ(tmp_path, github.open_pull(NUMBER)))
    github.pulls[0]["head"]["sha"] = "c" * 40
    outcome = comment()
    assert (outcome.status, github.comments) == (0, [])
    assert "newer commits" in outcome.out


def test_two_pull_requests_from_one_branch_are_not_guessed_at(github, comment, setenv, tmp_path):
    github.open_pull(8)
    setenv(github.environ(tmp_path, github.open_pull(NUMBER)))
    assert "--pr" in comment().err
    assert comment(None, "--pr", NUMBER).status == 0


def test_a_forks_pipeline_comments_in_the_parent_project(gitlab, comment, setenv):
    setenv({"CI_PROJECT_ID": "43", "CI_MERGE_REQUEST_PROJECT_ID": "42"})
    assert comment().status == 0


def test_thousands_of_cases_are_accepted(github, comment):
    cases = [case(f"矩阵.time_{index}", "slower", 1.1) for index in range(3000)]
    assert comment(verdicts(*cases)).status == 0
    assert 60_000 < len(github.bodies[0].encode()) < 65_000


@pytest.mark.parametrize("status", [502, 0])
@pytest.mark.parametrize("takes_effect", [True, False])
def test_a_failed_post_leaves_exactly_one_comment(forge, comment, status, takes_effect):
    forge.faults = [Fault("POST", status, takes_effect=takes_effect)]
    assert comment().status == 0
    assert (len(forge.comments), forge.faults) == (1, [])


def test_reads_and_edits_are_retried(forge, comment, waits):
    comment()
    forge.faults = [Fault("GET", 500), Fault("GET", 0), Fault(forge.edit_method, 503)]
    assert comment(SLOWER).status == 0
    assert waits == [1, 2, 4]
    assert forge.bodies[0].startswith("### 1 slower")


def test_rate_limits_are_waited_out_as_documented(github, comment, waits):
    exhausted = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 100}
    github.faults = [
        Fault("POST", 429, {"retry-after": 7}),
        Fault("POST", 403, exhausted),
        Fault("POST", 403, message="You have exceeded a secondary rate limit"),
    ]
    assert comment().status == 0
    assert waits == [7, pytest.approx(80, abs=21), 60]
    assert len(github.comments) == 1


@pytest.mark.parametrize("fault", [Fault("POST", 500), Fault("GET", 429, {"retry-after": 3600})])
def test_retries_are_bounded(forge, comment, waits, fault):
    forge.faults = [fault] * 50
    outcome = comment()
    assert (outcome.status, "again later" in outcome.err) == (2, True)
    assert len(forge.faults) >= 44
    assert sum(waits) <= 300


def test_a_read_only_token_is_explained(forge, comment, waits):
    forge.can_write = False
    outcome = comment()
    assert (outcome.status, waits) == (2, [])
    assert "pull-requests: write" in outcome.err or "api scope" in outcome.err


@pytest.mark.parametrize(
    ("token", "cause"), [("", "not set"), ("wrong", "expired"), (f"{TOKEN}\nx", "characters")]
)
def test_a_bad_token_is_explained(forge, comment, setenv, token, cause):
    setenv({forge.token_variable: token})
    outcome = comment()
    assert outcome.status == 2
    assert forge.token_variable in outcome.err
    assert cause in outcome.err


def test_a_wrong_number_is_explained(forge, comment):
    outcome = comment(None, "--pr", 999)
    assert (outcome.status, "--pr" in outcome.err) == (2, True)


def test_an_issues_number_is_refused(github, comment):
    assert "not a pull request" in comment(None, "--pr", 3).err
    assert github.comments == []


def test_a_job_without_a_pull_request_asks_for_the_number(forge, comment, setenv):
    setenv({"GITHUB_EVENT_PATH": "", "CI_MERGE_REQUEST_IID": ""})
    assert "--pr" in comment().err
    assert comment(None, "--pr", NUMBER).status == 0


def test_outside_any_forge_dry_run_is_offered(comment):
    assert "--dry-run" in comment().err


def test_an_address_without_a_scheme_is_explained(forge, comment, setenv):
    setenv({forge.url_variable: forge.url.removeprefix("http://")})
    assert "https://" in comment().err


def test_gitlab_says_why_a_token_that_was_added_may_be_absent(gitlab, comment, monkeypatch):
    monkeypatch.delenv("GITLAB_TOKEN")
    assert 'clear its "Protect variable"' in comment().err


def test_the_token_goes_to_no_other_host(forge, comment):
    for _ in range(120):
        forge.add("chatter")
    comment()
    with FakeGitHub().serving() as other:
        forge.link_root = other.url
        assert "Updated" in comment().out
        forge.faults = [Fault("GET", 307, {"Location": f"{other.url}/{TOKEN}"})]
        assert "token is not sent" in comment().err
    assert other.requests == []


def test_a_renamed_repository_is_followed(github, comment):
    here = f"{github.url}/api/v3/repos/acme/kernels/issues/{NUMBER}/comments"
    github.faults = [Fault("GET", 301, {"Location": here}), Fault("POST", 307, {"Location": here})]
    assert comment().status == 0
    assert len(github.comments) == 1


def test_a_token_in_an_answer_or_in_the_file_is_hidden(forge, comment):
    forge.faults = [Fault("POST", 400, message=f"bad header {TOKEN}")]
    assert "bad header ***" in comment().err
    leak = verdicts(case("add", "failed", None, head=side(None, why=f"KeyError: {TOKEN}")))
    comment(leak)
    assert "KeyError: ***" in forge.bodies[0]


def test_dry_run_prints_and_fills_the_step_summary(github, comment, setenv, tmp_path):
    summary = tmp_path / "summary.md"
    summary.write_text("earlier\n")
    setenv({"GITHUB_STEP_SUMMARY": str(summary)})
    printed = comment(SLOWER, "--dry-run").out
    assert printed.startswith("### 1 slower\n")
    assert summary.read_text() == f"earlier\n{printed}\n"
    assert github.requests == []
