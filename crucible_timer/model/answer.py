"""What a timed call returned, in a form that is small whatever the size of the result."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Array:
    """A tensor, an array or a number."""

    shape: tuple[int, ...]
    dtype: str
    elements: tuple[float, ...]  # all of them, or an even sample and the last ones
    magnitudes: tuple[float, ...] = ()  # the mean absolute value of each stretch, if sampled


@dataclass(frozen=True)
class Answer:
    outputs: Mapping[str, Array]  # by their place in the result, such as "[0]"
    # The rest is taken only once two sides' outputs have differed.
    inputs: Mapping[str, Array] = field(default_factory=dict)  # those that the call left alone
    input_dtypes: frozenset[str] = frozenset()
    generators: str = ""  # a hash of the random generators after `setup`
    is_random: bool = False  # the call draws from them
