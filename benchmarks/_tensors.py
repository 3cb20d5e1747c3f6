"""Inputs that are the same in every process, and the test of an answer."""

from collections.abc import Sequence

import torch

Shape = tuple[int, ...]


def random_tensors(*shapes: Sequence[int], dtype: torch.dtype) -> list[torch.Tensor]:
    """Normal values, not zeros: a GPU draws less power on zeros, and so runs faster."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    generator = torch.Generator(device).manual_seed(0)
    return [torch.randn(shape, dtype=dtype, device=device, generator=generator) for shape in shapes]


def assert_accurate(answer: torch.Tensor, reference: torch.Tensor, roundings: int = 2) -> None:
    """Allow each element a few roundings, of its own size plus the typical size in its row.

    A fixed tolerance would pass a softmax of all zeros, and fail a long dot product.
    """
    if answer.shape != reference.shape:
        raise AssertionError(f"the shape is {tuple(answer.shape)}, not {tuple(reference.shape)}")
    typical = reference.square().mean(-1, keepdim=True).sqrt()
    allowed = roundings * torch.finfo(answer.dtype).eps * (reference.abs() + typical)
    wrong = ~((answer - reference).abs() <= allowed)  # so that NaN is wrong
    if wrong.any():
        first = tuple(wrong.nonzero()[0].tolist())
        raise AssertionError(
            f"{wrong.sum():,} of {wrong.numel():,} elements are wrong; "
            f"at {first} the answer is {answer[first]:.6g}, not {reference[first]:.6g}"
        )
