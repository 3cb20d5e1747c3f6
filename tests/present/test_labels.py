import itertools
import re

import pytest

from crucible_timer.model.case import case_name
from crucible_timer.model.judgement import Verdict
from crucible_timer.model.labels import Listed, labels_of
from crucible_timer.model.verdicts import CaseVerdict
from crucible_timer.patterns import case_filter, pattern_for
from crucible_timer.present.labels import labelled, title_of
from crucible_timer.present.words import shared_by

LIGER = "benchmark.scripts.benchmark_cross_entropy.bench_fn.50"
FIXED = ("kernel_name='cross_entropy'", "x_label='B * T'", "x_values=(4096, 40960)", "vocab=128256")


def case(benchmark, *params, keys=""):
    name, names = case_name(benchmark, params), tuple(keys.split())
    return CaseVerdict(name, Verdict.SAME, benchmark=benchmark, params=params, param_names=names)


def liger():
    grid = itertools.product(("forward", "no-grad-forward"), ("liger", "torch"), (4096, 40960))
    return [
        case(LIGER, *FIXED, f"operation={mode!r}", f"provider={by!r}", f"x={x}", f"mode={mode!r}")
        for mode, by, x in grid
    ]


SUITES = {
    "a script": (liger(), "cross_entropy forward, liger, x=4096"),
    "a class": ([case("bench.Suite.time_kernel", n, keys="n") for n in "12"], "kernel n=1"),
    "several modules": (
        [case("softmax.Softmax.time_forward"), case("norm.Norm.time_norm")],
        "softmax.forward",
    ),
    "a value under two keys": (
        [
            case("b.time_cast", f"torch.{old}", f"torch.{new}", keys="old new")
            for old, new in itertools.permutations(("float16", "float32"))
        ],
        "cast old=float16, new=float32",
    ),
    "shapes and texts": (
        [
            case("vec.plot", shape, text, keys="shape text")
            for shape, text in itertools.product(("(4, 8)", "(8, 4)"), ("'a, b'", "'b'"))
        ],
        "plot shape=(4,8), text='a, b'",
    ),
    "arguments": ([case(f"perf.bench[--n {n}].add", "x=1") for n in (1, 2)], "bench[--n 1].add"),
    "numbered calls": ([case(f"b.fused.call{n}", "x=1") for n in (1, 2)], "fused.call1"),
    "namesakes": ([case("b.fused.2"), case("b.fused")], "fused.2"),
    "one short case": ([case("bench.time_add", "8", keys="n")], "add n=8"),
    "a value that names the operation": ([case("b.nudge", "fn='nudge'", "n=1")], "nudge n=1"),
    "and that varies": ([case("b.nudge", f"by={x}") for x in ("nudge", "push")], "nudge by=nudge"),
    "a program": (
        [case("python train.py::gemm<half>"), case("python train.py")],
        "gemm<half>",
    ),
}


@pytest.mark.parametrize(("cases", "first"), SUITES.values(), ids=SUITES)
def test_a_label_is_short_and_chooses_its_case_alone(cases, first):
    labels = labels_of(cases).by_name
    assert labels[cases[0].name] == first
    for pattern in (first, re.escape(first), pattern_for([cases[0].name])):
        is_chosen = case_filter([pattern])
        assert [one for one in cases if is_chosen(one.name, one.param_names)] == cases[:1]


def test_what_all_cases_share_is_said_apart():
    assert labels_of(liger()).shared == (
        *("kernel_name=cross_entropy", "x_label='B * T'", "x_values=(4096,40960)", "vocab=128256"),
    )
    assert shared_by(liger(), str) == (
        "Every case has x_label='B * T', x_values=(4096,40960), vocab=128256 and 1 more"
    )
    assert shared_by(liger(), str, ["cross_entropy$"]).startswith(
        "Every case has kernel_name=cross"
    )


def test_some_words_of_a_label_choose_every_case_that_has_them():
    def chosen(pattern):
        return sum(case_filter([pattern])(one.name, one.param_names) for one in liger())

    patterns = ("liger, forward", "forward, x=4096", "torch x=40.*", "liger, x=1")
    assert list(map(chosen, patterns)) == [2, 2, 4, 0]


def test_a_whole_name_chooses_no_longer_one():
    assert not case_filter([pattern_for(["norm.rms"])])("norm.rms(n=1)", ())


def test_cases_that_would_share_a_label_keep_their_names():
    cases = [case("b.time_f", "'abc'"), case("b.time_f", "abc"), case("b.time_f", "1")]
    assert len(set(labels_of(cases).by_name.values())) == 3


def test_a_title_names_no_combination_that_is_not_in_it():
    cases = labelled(liger())
    assert title_of(cases[:4]) == "cross_entropy forward, liger/torch, x=4096/40960"
    assert title_of(cases[:3]) == "cross_entropy forward, liger, x=4096 and 2 more"


def test_a_text_that_spells_out_another_parameter_is_left_out():
    params = [(f"rows={rows}", f"sub_label='rows={rows}'") for rows in (64, 256)]
    cases = [Listed(f"rms({', '.join(some)})", "rms", some, ()) for some in params]
    assert list(labels_of(cases).by_name.values()) == ["rms rows=64", "rms rows=256"]
