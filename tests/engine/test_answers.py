"""Two sides' answers, by the steps of a real meeting, with both sides in this process."""

import contextlib
import itertools
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from crucible_timer.engine import meeting
from crucible_timer.engine.case_run import CaseRun
from crucible_timer.engine.gpu_lock import GpuLock
from crucible_timer.engine.workers.visit import Visit
from crucible_timer.model.case import Case, Method
from crucible_timer.model.environment import Context, Site
from crucible_timer.stats.history.sketches import how_sketches_differ, sketch_of
from crucible_timer.suites.suite import Ready
from crucible_timer.timing.answers import answerer, inputs
from crucible_timer.timing.workload import Workload


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    with torch.device(request.param):
        yield request.param


class Here:
    """A lane whose worker is this process."""

    surveys, company, follows_others, stopped = True, 2, False, None
    side = SimpleNamespace(build_error=None, has_base=True, context=Context(), site=Site())

    def __init__(self, index, case, make):
        self.index, self.visit = index, Visit(case, self._set_up(make))

    @contextlib.contextmanager
    def _set_up(self, make):
        yield Ready(Workload([make(self.index)]), restores_inputs=True)

    def take_output(self):
        return ""


@pytest.fixture
def meet(tmp_path, monkeypatch):
    """`make(is_head)` sets a side up, and gives its call."""

    def give_orders(orders):
        for lane, order in orders.items():
            lane.reply = order(lane.visit)

    def meet(make, **options):
        case = Case("benchmarks", "a", (), "1", Method("host"), **options)
        run = CaseRun(case, [Here.side] * 2)
        while lanes := [Here(index, case, make) for index in (0, 1) if run.needs_survey(index)]:
            meeting.Meeting(run, lanes, lambda: tmp_path).hold(GpuLock(print), with_samples=True)
        assert not list(tmp_path.iterdir())
        return run

    monkeypatch.setattr(meeting, "give_orders", give_orders)
    return meet


@pytest.fixture
def answer(meet):
    return lambda make, **options: meet(make, **options).answers[1]


def returning(base, head, dtype=torch.float32, shape=(64, 1000)):
    def make(is_head):
        x = torch.randn(shape).to(dtype)
        return lambda: (head if is_head else base)(x)

    return make


def with_one_wrong(x):
    y = x.clone()
    y[41, 777] += 1
    return y


def masked(x, value):
    return torch.where(torch.arange(1000) < 500, x * value, -1e9)


@pytest.mark.parametrize(
    ("base", "head", "dtype"),
    [
        (lambda x: x.sum(1), lambda x: x.flip(1).sum(1), torch.float32),
        (lambda x: x.sum(), lambda x: x.double().sum().float(), torch.float32),
        (lambda x: x * x + x, lambda x: (x.float() * x + x).bfloat16(), torch.bfloat16),
        (lambda x: x.softmax(1), lambda x: x.exp() / x.exp().sum(1, True), torch.float16),
        (lambda x: x.log(), lambda x: x.double().log().float(), torch.float32),
        (lambda x: x.T.contiguous(), lambda x: x.T, torch.float32),
        (lambda x: float(x.sum()), lambda x: float(x.flip(0).sum()), torch.float32),
        (lambda x: x + torch.rand_like(x), lambda x: torch.rand_like(x) + x, torch.float32),
    ],
)
def test_another_order_or_a_wider_accumulator_is_the_same(answer, device, base, head, dtype):
    assert answer(returning(base, head, dtype)) == ("same", "")


@pytest.mark.parametrize(
    ("head", "dtype", "text"),
    [
        (with_one_wrong, torch.bfloat16, "1 of 64,000 elements, the first at [41, 777]"),
        (lambda x: x * 1.04, torch.bfloat16, "result is 4% larger throughout"),
        (lambda x: x * 1.012, torch.bfloat16, "% larger throughout"),
        (lambda x: x.half(), torch.float64, "is float16[64, 1000], not float64[64, 1000]"),
        (lambda x: x.half().float(), torch.float32, "differs"),
        (lambda x: x[1:], torch.float32, "is float32[63, 1000]"),
        (lambda x: x.where(x < 4, torch.nan), torch.float16, "is nan in place of"),
        (lambda x: x + 2**40 * (x == 0), torch.int64, "differs"),
        (lambda x: None, torch.float32, "returned result, and now returns nothing"),
        (lambda x: x.mul_(1).add_(1) - 1, torch.float64, "now overwrites x"),
    ],
)
def test_a_change_is_found_and_described(answer, device, head, dtype, text):
    verdict, said = answer(returning(torch.clone, head, dtype))
    assert verdict == "changed" and text in said, said


def test_neither_a_mask_nor_a_peak_hides_the_small_elements(answer):
    assert answer(returning(lambda x: masked(x, 1), lambda x: masked(x, 2))).verdict == "changed"
    peak = 1e4 * (torch.arange(1000) == 0)
    sides = (lambda x: x + peak), (lambda x: 0 * x + peak)
    assert answer(returning(*sides, torch.bfloat16)).verdict == "changed"


def test_the_user_may_set_the_tolerance(answer):
    sides = returning(torch.clone, lambda x: x.half().float())
    assert answer(sides, tolerance=0.01).verdict == "same"
    assert answer(sides, compare_answer=False) == ("unknown", "the benchmark turns that off")


@pytest.mark.parametrize("has_run_before", [False, True])
@pytest.mark.parametrize(("rows", "text"), [(8, ""), (4, "out differs"), (0, "no longer writes")])
def test_a_buffer_is_part_of_the_answer(answer, device, has_run_before, rows, text):
    def make(is_head):
        x, workspace = torch.randn(8, 64), torch.zeros(8)
        out = x.erf() if has_run_before else torch.rand(8, 64) + random.SystemRandom().random()

        def call():
            workspace.fill_(1 + is_head)
            out[: rows if is_head else 8] = x[: rows if is_head else 8].erf()

        return call

    verdict, said = answer(make)
    assert verdict == ("changed" if text else "same") and text in said


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight, factor):
        context.kept = x.detach(), weight.detach(), factor
        return x * weight

    @staticmethod
    def backward(context, dy):
        x, weight, factor = context.kept
        return dy * weight, factor and (dy * x).sum(0) * factor, None


@pytest.mark.parametrize("how", ["backward", "grad", "whole"])
@pytest.mark.parametrize(("factor", "text"), [(1, ""), (2, ".grad is 1"), (None, "no longer gets")])
def test_gradients_are_part_of_the_answer(answer, device, how, factor, text):
    def make(is_head):
        x, weight = torch.randn(8, 64, requires_grad=True), torch.randn(64, requires_grad=True)
        own = factor if is_head else 1
        y, dy = Scale.apply(x, weight, own), torch.randn(8, 64)

        def drop_the_gradients():
            torch.autograd.grad(y, [x, weight], dy, retain_graph=True, allow_unused=True)

        return {
            "backward": lambda: y.backward(dy, retain_graph=True),
            "grad": drop_the_gradients,
            "whole": lambda: Scale.apply(x, weight, own).sum().backward(),
        }[how]

    verdict, said = answer(make)
    assert verdict == ("changed" if text else "same") and text in said, said


@pytest.mark.parametrize("keeps", [False, True])
def test_a_result_that_is_dropped_or_kept_in_an_attribute_is_compared(answer, keeps):
    def make(is_head):
        state = SimpleNamespace(x=np.arange(9.0))

        def kernel(x):
            return x * (2 + is_head)

        def call():
            out = kernel(state.x)
            state.out = out if keeps else None

        return call

    assert ("state.out" if keeps else "the last inner call's result") in answer(make).text


@pytest.mark.parametrize(("head", "verdict"), [(np.tanh, "same"), (np.sin, "changed")])
def test_a_head_with_other_inputs_is_given_the_bases(answer, head, verdict):
    def make(is_head):
        x = np.random.default_rng(is_head).normal(size=(9, 9)).T
        return lambda: (head if is_head else np.tanh)(x)

    assert answer(make).verdict == verdict


def noisy(size):
    entropy = random.SystemRandom()
    return lambda x: x + size * torch.tensor([entropy.gauss() for _ in range(x.shape[1])])


@pytest.mark.parametrize(
    ("base", "head", "verdict", "text"),
    [
        (torch.clone, noisy(1e-6), "same", ""),
        (torch.clone, noisy(0.1), "changed", "varies from call to call"),
        (noisy(1e-3), noisy(1e-3), "same", ""),
        (noisy(1e-3), noisy(0.1), "changed", "differs"),
        (noisy(1), noisy(1), "same", "only its distribution"),
        (noisy(1), noisy(3), "changed", "root mean square"),
        (lambda x: noisy(1)(x)[0, 0], lambda x: noisy(1)(x)[0, 0], "unknown", "too small"),
    ],
)
def test_what_varies_is_held_against_the_bases_own_spread(
    answer, monkeypatch, base, head, verdict, text
):
    monkeypatch.setattr(random.SystemRandom, "gauss", random.Random(0).gauss)
    found, said = answer(returning(base, head, shape=(1, 4000)))
    assert found == verdict and text in said, said


def test_a_call_that_keeps_state_is_at_one_point_on_both_sides(answer):
    def make(is_head):
        calls, x = [], torch.randn(500)
        return lambda: (calls.append(0), x * len(calls) * (1 + 1e-7 * is_head))[1]

    assert answer(make).verdict == "same"


def test_a_history_sees_a_changed_gradient_and_a_lost_write(meet):
    def sketches(make):
        return (sketch_of(state.answered.answer) for state in meet(make).states)

    def backward(is_head):
        x, weight = torch.randn(8, 64), torch.randn(64, requires_grad=True)
        return lambda: Scale.apply(x, weight, 1 + is_head).sum().backward()

    def writing(is_head):
        x, out = torch.randn(99), torch.zeros(99)
        return lambda: (is_head or out.copy_(x), x + 1)[1]

    assert how_sketches_differ(*sketches(backward)).startswith("weight.grad differs")
    assert how_sketches_differ(*sketches(writing)) == "the call no longer writes to out"


def test_overwritten_tensors_are_restored_behind_autograds_back(device):
    weight, state = torch.nn.Parameter(torch.ones(4)), {"x": torch.ones(4)}
    y = (weight * state["x"]).sum()

    def call():
        y.backward(retain_graph=True)
        state["x"].data.mul_(3)

    lane = Here(0, Case("scripts", "a", (), "1", Method("host")), lambda _: call)
    assert lane.visit.set_up_to_survey().overwritten == {"state['x']", "leaf[4].grad"}
    lane.visit.leave()
    assert (state["x"].tolist(), weight.grad.tolist()) == ([1.0] * 4, [1.0] * 4)


@pytest.mark.parametrize(("free_bytes", "notes"), [(2**40, ()), (0, (inputs.DRIFTING,))])
def test_a_large_input_is_restored_where_there_is_room(monkeypatch, free_bytes, notes):
    monkeypatch.setattr(inputs, "PIECE", 1)
    monkeypatch.setattr(inputs, "free_host_bytes", lambda: free_bytes)
    x = torch.ones(99)
    kept = inputs.Inputs(x.exp_, {})
    kept.keep()
    x.exp_()
    kept.find_overwritten()
    kept.restore()
    assert kept.notes() == notes and bool((x == 1).all()) == (not notes)


class Holder:
    __module__ = "__main__"

    def __init__(self, **parts):
        vars(self).update(parts)
        self.itself = self


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: [float(one) for one in x.flatten()],
        lambda x: {(row, "key"): (row, float(one)) for row, one in enumerate(x.flatten())},
        lambda x: list(x.flatten()),
        lambda x: Holder(out=x),
        lambda x: Holder(last=float(x[-1, -1])),
        lambda x: type("OfALibrary", (), {"__init__": lambda self: setattr(self, "out", x)})(),
        lambda x: f"{x[-1, -1]:.2f}",
        lambda x: {round(float(x[-1, -1]), 2), None},
        lambda x: x.to_sparse(),
        lambda x: 1j * float(x[-1, -1]),
    ],
)
def test_every_part_of_a_result_counts_however_it_is_held(answer, wrap):
    def wrong_at_the_end(x):
        y = x.clone()
        y[-1, -1] += 1
        return y

    def verdict(head):
        sides = (lambda x: (x * 2, wrap(x.clone())), lambda x: (x * 2, wrap(head(x))))
        return answer(returning(*sides, shape=(2, 300))).verdict

    assert (verdict(torch.clone), verdict(wrong_at_the_end)) == ("same", "changed")


def test_a_write_to_the_last_of_many_buffers_counts(answer):
    def make(is_head):
        buffers = [torch.ones(2) for _ in range(600)]
        return lambda: [one.add_(1) for one in buffers[: 600 - is_head]] and None

    assert answer(make) == ("changed", "the call no longer writes to buffers[599]")


def test_what_a_call_draws_is_not_its_input_again(answer):
    noisy = returning(lambda x: x + torch.randn_like(x), lambda x: x + x + 0 * torch.randn_like(x))
    assert answer(noisy).verdict == "changed"


def test_a_calls_reading_of_its_own_time_is_no_answer(answer, monkeypatch):
    now, lengths = [0.0], itertools.count(1000)
    monkeypatch.setattr(answerer, "perf_counter", lambda: now[0])

    def timed(seconds):
        elapsed = seconds * next(lengths)
        now[0] += 1.1 * elapsed
        return elapsed

    with_result = returning(lambda x: (x * 2, timed(3e-6)), lambda x: (x + x, timed(1e-6)))
    assert answer(with_result).verdict == "same"
    assert answer(returning(lambda x: timed(3e-6), lambda x: timed(1e-6))).verdict == "unknown"


def test_a_result_that_autograd_no_longer_knows_has_changed(answer, device):
    def make(is_head):
        x = torch.randn(100, requires_grad=True)
        return lambda: (x.detach() if is_head else x) * 2

    assert "no longer requires grad" in answer(make).text


def test_a_result_that_is_kept_from_the_first_call_has_changed(answer, device):
    by_shape = {}

    def remembered(x):
        return torch.tensor(by_shape.setdefault(x.shape, (x * x).tolist()))

    assert "as if it were cached" in answer(returning(lambda x: x * x, remembered)).text
    assert "is 0 in place of" in answer(returning(lambda x: x * x, torch.zeros_like)).text


def test_what_lies_deep_in_a_librarys_object_is_no_result(answer):
    """Triton's compiled kernel, which a launch returns, leads to all of its module's globals."""

    class Handle:
        def __init__(self, **parts):
            vars(self).update(parts)

    def make(is_head):
        x, out = torch.randn(100), torch.empty(100)
        function = Handle(globals={"table": torch.full([3], is_head)})
        kernel = Handle(hash=str(is_head), registers=is_head, source=Handle(function=function))
        return lambda: (torch.neg(x, out=out), kernel)[1]

    assert answer(make) == ("same", "")


def test_the_forward_result_of_a_backward_pass_counts(answer, device):
    class Double(torch.autograd.Function):
        forward = staticmethod(lambda _, x, factor: x * factor)
        backward = staticmethod(lambda _, dy: (2 * dy, None))

    def make(is_head):
        x, dy = torch.randn(100, requires_grad=True), torch.randn(100)
        return lambda: Double.apply(x, 2 + is_head).backward(dy)

    assert answer(make) == ("changed", "forward result is 50% larger throughout")


@pytest.mark.parametrize("wrong", ["dropped", "unread", "handed on", None])
def test_every_result_that_a_benchmark_ignores_counts(answer, wrong):
    def make(is_head):
        x, out = torch.randn(100), torch.empty(100)

        def kernel(name, x):
            return x.flip(0) if is_head and name == wrong else x.clone()

        def run():
            kernel("dropped", x)
            _unused = kernel("unread", x)
            between = kernel("handed on", x)  # whose layout is the kernels' own affair
            out.copy_(kernel("handed on", between))

        return lambda: run()

    texts = {"dropped": 'the result of `kernel("dropped", x)`', "unread": 'kernel("unread", x)`'}
    verdict, text = answer(make)
    assert (verdict == "changed", texts.get(wrong, "") in text) == (wrong in texts, True), text


def test_a_linear_kernels_buffer_counts_though_it_holds_its_result_already(answer, device):
    def make(is_head):
        x, y, out = torch.randn(100), torch.randn(100), torch.zeros(100)

        def call():
            torch.add(x, y, alpha=1 + is_head, out=out)
            return x.sum()

        call()
        return call

    assert answer(make).text.startswith("out differs")
