import torch

from crucible_timer.timing.cuda import driver
from crucible_timer.timing.cuda.flush import L2Flush

L2_BYTES = 1 << 20


def test_pinned_lines_are_released_and_then_twice_the_cache_is_read(monkeypatch):
    log = []
    monkeypatch.setattr(driver, "attribute", lambda index, which: L2_BYTES)
    monkeypatch.setattr(driver, "release_persisting_lines", lambda: log.append("release"))
    monkeypatch.setattr(torch, "sum", lambda read, dim, out: log.append((read.nbytes, out.nbytes)))
    L2Flush("cpu")()
    first, (bytes_read, bytes_written) = log
    assert first == "release"
    assert 2 * L2_BYTES <= bytes_read < 2.1 * L2_BYTES
    assert bytes_written < L2_BYTES / 1000


def test_a_flush_made_in_inference_mode_works_outside_it(monkeypatch):
    monkeypatch.setattr(driver, "attribute", lambda index, which: L2_BYTES)
    monkeypatch.setattr(driver, "release_persisting_lines", lambda: None)
    with torch.inference_mode():
        flush = L2Flush("cpu")
    flush()
    assert not flush._sums.any()
