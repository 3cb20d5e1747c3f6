"""What is timed for a project's own timing function, and what is refused."""

import textwrap

import pytest
import torch
import torch._dynamo  # noqa: F401  (once, and not in each fork)
import triton.testing  # noqa: F401

from tests.scripts.folders import Calling, listed


def test_a_script_that_needs_a_calls_effect_or_its_own_helpers_result_gets_it(tmp_path):
    own = "def bench(fn, *args, reps=3):\n    return {'ms': fn(*args)}"
    script = """
        from mylib import bench
        done = []
        for size in (1, 2):
            assert bench(done.append, size).keys() == {"ms"} and done[-1] == size
    """
    names, _, why = listed(tmp_path, script, timers=["mylib.bench"], files={"mylib.py": own})
    assert (names, why) == (["bench.append(size=1)", "bench.append(size=2)"], None)


@pytest.mark.parametrize(
    ("helper", "given"),
    [
        ("(fn, inputs, iters=5): fn(*inputs)", "[7]"),
        ("(fn, x): fn(x)", "7"),
        ("(fn, count, *rest): fn(*rest)", "3, 7"),
        ("(fn, **options): fn(size=options['n'])", "n=7"),
        ("(fn, name): fn(len(fn.__name__) + 1)", "'a name'"),
        ("(fn, *args, warmup=1, cold=True): fn(*args)", "7, warmup=2, cold=False"),
        ("(fn, x): x = x + 1; fn(x)", "6"),
        ("(fn, x): fn = __import__('functools').partial(fn, x); fn()", "7"),
        ("(fn, args, kwargs={}, tests=1): fn(*args, **kwargs) if args else fn()", "[7], tests=2"),
    ],
)
def test_an_own_helpers_callable_gets_what_the_helper_would_give_it(tmp_path, helper, given):
    script = f"""
        try:
            from absent import bench
        except ImportError:
            def bench{helper}
        def kernel(size=1): sizes.append(size)
        sizes = []
        bench(kernel, {given})
        assert sizes == [7, 7], sizes
    """
    names, _, why = listed(tmp_path, script, timers=["bench.bench"], listener=Calling)
    assert (names, why) == (["bench.kernel"], None)


def test_an_own_helper_that_returns_the_output_returns_each_calls_own(tmp_path):
    script = """
        import torch
        def bench(fn, x): return fn(x), 0.5
        for size in (1, 2):
            output, ms = bench(torch.neg, torch.ones(size))
            assert len(output) == size
    """
    assert listed(tmp_path, script, timers=["bench.bench"])[2] is None


AROUND = """
import copy, time, timeit, torch
from triton.testing import do_bench
from crucible_timer.engine.workers.visit import Visit

calls, cases = [], []
survey = Visit.set_up_to_survey
def noting(visit):
    calls.clear()
    survey(visit)
    cases.append(" ".join(sorted(set(calls))))
Visit.set_up_to_survey = noting

def backend(graph, _):
    return lambda *inputs: (calls.append("compiled"), graph(*inputs))[1]

class Model(torch.nn.Linear):
    def forward(self, x):
        y = super().forward(x)
        if not torch.compiler.is_compiling():
            calls.extend(["train" if self.training else "eval", str(y.dtype)[6:]])
            calls.extend(["profiled"] * torch.autograd._profiler_enabled())
        return y

def loop(fn, *args):
    start = time.perf_counter()
    for _ in range(3):
        fn(*args)
    return time.perf_counter() - start

def bench(fn, x):
%s

model = Model(2, 2)
model.bias.register_hook(lambda _: calls.append("backward"))
own_ms = bench(%s, torch.ones(2))
assert model.training and "_compiled_call_impl" not in vars(model)
assert cases == %r, cases
"""
KEPT = {
    "contexts that the warm-up lacks": (
        """
        fn.eval() if isinstance(fn, Model) else model.eval()
        fn(x)
        with torch.autocast("cpu"):
            start = time.time()
            for _ in range(3):
                y = fn(x)
        model.train()
        return 1 / len(y.shape) / (start - start)
        """,
        ["bfloat16 eval"],
    ),
    "compiled": ("fn(x); loop(torch.compile(fn, backend=backend), x)", ["compiled"]),
    "a compiled wrapper": (
        "loop(torch.compile(lambda: fn(x) + 1, backend=backend, fullgraph=True))",
        ["compiled"],
    ),
    "a step with a backward pass": (
        """
        def step(scale, *, shift=0):
            (fn(x) * scale + shift).sum().backward()
        step(1)
        loop(step, 2)
        """,
        ["backward float32 train"],
    ),
    "two ways, one of them twice": (
        """
        loop(fn, x)
        loop(fn, x)
        with torch.autocast("cpu"):
            timeit.timeit(lambda: fn(x), number=2)
        """,
        ["float32 train", "bfloat16 train"],
    ),
    "sizes of its own": ("for n in (1, 2): loop(fn, torch.ones(n, 2))", ["float32 train"] * 2),
    "a known helper": (
        """
        y = fn(x).sum()
        return do_bench(lambda: y.backward(retain_graph=True))
        """,
        ["backward"],
    ),
    "a profiler": (
        """
        with torch.profiler.profile() as profile:
            fn(x)
        return profile.key_averages()[0].cpu_time
        """,
        ["float32 train"],
    ),
    "a clock that we do not know": (
        "fn(x)\nwith torch.autocast('cpu'): fn(x)",
        ["bfloat16 train"],
    ),
}


def around(tmp_path, body, given="model", cases=()):
    script = AROUND % (textwrap.indent(textwrap.dedent(body), "    "), given, cases)
    return listed(tmp_path, script, timers=["bench.bench"], listener=Calling)[::2]


@pytest.mark.parametrize("given", ["model", "lambda x: model(x)"])
@pytest.mark.parametrize("kind", KEPT)
def test_what_it_does_around_the_call_is_kept(tmp_path, kind, given):
    body, cases = KEPT[kind]
    names = ["bench.own", "bench.own.2"][: len(cases)]
    assert around(tmp_path, body, given, cases) == (names, None)


def test_a_module_that_it_compiles_in_place_is_timed_compiled(tmp_path):
    body = "fn.compile(backend=backend); loop(fn, x); del fn._compiled_call_impl"
    assert around(tmp_path, body, cases=["compiled"]) == (["bench.own"], None)


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("time.time(); fn(x).sum().backward()", "it times a backward pass of its own"),
        ("fn(x).sum().backward()", "it times a backward pass of its own"),
        ("loop(copy.deepcopy(fn), x)", "it never times a call of its first argument"),
        ("fn(x); time.time(); fn.forward(x)", "it never times a call of its first argument"),
        ("for n in range(40): loop(fn, torch.ones(n, 2))", "it times more than 32 different"),
        ("def step(x): x = x * 2; fn(x)\nloop(step, x)", "it times `step`, which changes"),
    ],
)
def test_what_cannot_be_kept_is_refused_by_name(tmp_path, body, why):
    assert f'bench is listed in "timers", but {why}' in around(tmp_path, body)[1]


@pytest.mark.parametrize("given", ["model", "torch.neg"])
def test_a_call_from_code_that_was_compiled_elsewhere_is_refused(tmp_path, given):
    body = "loop(torch.compile(lambda f, x: f(x) + 1, backend=backend), fn, x)"
    names, why = around(tmp_path, body, given)
    assert not names and 'bench is listed in "timers", but' in why, why


def test_a_method_can_be_a_timer(tmp_path):
    script = """
        class Timing:
            @staticmethod
            def bench(fn, x): fn(x)
        forward = Timing.bench(abs, 1)
    """
    assert listed(tmp_path, script, timers=["__main__.Timing.bench"])[::2] == (
        ["bench.forward"],
        None,
    )
