"""A case's share of the copy bandwidth, with a stand-in for the GPU that measures it."""

from dataclasses import replace
from types import SimpleNamespace

from crucible_timer.model.environment import Context
from crucible_timer.model.judgement import Verdict
from crucible_timer.model.verdicts import CaseVerdict, Summary
from crucible_timer.present.rows import row_of
from crucible_timer.workflows.paired.limit import with_limit

HEAD = Summary(1e-3, clock="cuda", card="GPU-1", bytes_moved=1e9)


def rates(repo, readings, *heads):
    engine = SimpleNamespace(
        context=lambda side: Context("H200", "GPU-1", peak_bytes_per_s=4.8e12),
        ask=lambda side, question: (readings.pop(), ""),
    )
    cases = [CaseVerdict(str(n), Verdict.SAME, head=head) for n, head in enumerate(heads)]
    found = with_limit(SimpleNamespace(repo=repo, engine=engine), None, cases)
    return [row_of(case).throughput for case in found]


def test_the_limit_is_measured_once_and_holds_only_for_that_gpu_s_memory(tmp_path):
    others = replace(HEAD, labels=("warm L2",)), replace(HEAD, card="GPU-2")
    expected = ["1,000 GB/s, 25% of the limit", "1,000 GB/s", "1,000 GB/s"]
    assert rates(tmp_path, [4e12], HEAD, *others) == expected
    assert rates(tmp_path, [], HEAD, *others) == expected


def test_a_copy_that_had_company_is_neither_used_nor_kept(tmp_path):
    assert rates(tmp_path, [2e12], HEAD) == ["1,000 GB/s"]
    assert rates(tmp_path, [4e12], HEAD) == ["1,000 GB/s, 25% of the limit"]
