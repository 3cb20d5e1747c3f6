"""What a timed call leaves behind, in forms that are small whatever the size of its arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

# The places of what a call returns begin so, as in "result[0]". Others are named as in "x.grad".
RESULT = "result"


class Outline(NamedTuple):
    """An array or a number, with a digest of every element."""

    shape: tuple[int, ...]
    dtype: str
    digest: str = ""
    requires_grad: bool = False

    def is_shaped_like(self, other: "Outline") -> bool:
        return (self.shape, self.dtype) == (other.shape, other.dtype)


NO_GRADIENT = Outline((), "None")


@dataclass(frozen=True)
class Array:
    """A sample of an array, which a history keeps."""

    shape: tuple[int, ...]
    dtype: str
    elements: tuple[float, ...] = ()  # all of them, or some that are evenly spaced
    magnitudes: tuple[float, ...] = ()  # the mean absolute value of each stretch, if sampled


@dataclass(frozen=True)
class Answer:
    """What one side's call leaves behind. Each mapping is by place."""

    outputs: Mapping[str, Outline]  # what the call returns or writes, and its gradients
    inputs: Mapping[str, Outline] = field(default_factory=dict)  # as they were before the call
    repeats: bool = True  # a second call gave the same bytes
    generators: str = ""  # a digest of the random generators after the call
    has_graph: bool = False  # its inputs include what autograd has saved, which we cannot see
    samples: Mapping[str, Array] = field(default_factory=dict)
    why_none: str = ""
    timings: tuple[str, ...] = ()  # the outputs that are the call's own reading of its time
    # Whether a result moves when the inputs are halved, where that is clear.
    follows_inputs: Mapping[str, bool] = field(default_factory=dict)


class Moments(NamedTuple):
    """The statistics of an array's finite elements."""

    mean: float
    rms: float
    zeros: float  # their share
    not_finite: int


@dataclass(frozen=True)
class Difference:
    """How two arrays differ, over every element. Errors are relative to each element's scale."""

    count: int
    beyond: int  # how many elements differ by more than the limit that was given
    first: int  # this and the next are flat indices
    worst: int
    worst_values: tuple[float, float]
    worst_error: float
    norm: float
    bias: float  # the share by which the second array is larger
    offset: float
    moments: tuple[Moments, Moments]


@dataclass(frozen=True)
class AnswerComparison:
    """The head's outputs against the base's, and each side's against its own next call."""

    differences: Mapping[str, Difference]
    base_spread: Mapping[str, Difference]
    head_spread: Mapping[str, Difference]
