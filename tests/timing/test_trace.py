from types import SimpleNamespace

import torch

from crucible_timer.timing.cuda import trace


def test_the_events_of_this_torch_can_be_read():
    """`make oldest` runs this on torch 2.4, whose events answer fewer questions."""
    with torch.autograd.profiler.profile(use_kineto=True) as profiler:
        torch.ones(2)
    event = next(e for e in profiler.kineto_results.events() if e.name() == "aten::ones")
    assert not trace._is_gpu_work(event)

    on_card = SimpleNamespace(
        **{name: getattr(event, name) for name in dir(event) if name[0] != "_"}
    )
    on_card.device_type = lambda: torch.autograd.DeviceType.CUDA
    assert trace._is_gpu_work(on_card)
    assert trace._activity(on_card).name == "aten::ones"
    on_card.is_user_annotation = lambda: True
    assert not trace._is_gpu_work(on_card)
