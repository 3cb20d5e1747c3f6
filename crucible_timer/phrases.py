"""Numbers, counts and short lists, as every cause, table, page and comment writes them."""

import math
from collections.abc import Callable, Sequence

_TIME_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))
_BYTE_UNITS = ((2**40, "TiB"), (2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B"))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 3, between: str = ", ") -> str:
    more = len(names) - most
    return between.join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def printable(text: str) -> str:
    """Spell out line breaks, terminal escapes and other unseen characters."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def format_seconds(seconds: float) -> str:
    seconds = float(f"{seconds:.4g}")
    scale, unit = next((u for u in _TIME_UNITS if abs(seconds) >= u[0]), _TIME_UNITS[-1])
    return f"{_four_digits(seconds / scale)} {unit}" if seconds else "0 s"


def format_change(ratio: float) -> str:
    return f"{round((ratio - 1) * 100, 1) + 0.0:+.1f}%"


def format_change_interval(ratio: float, ratio_ci: tuple[float, float] | None) -> str:
    if ratio_ci is None:
        return format_change(ratio)
    return f"{format_change(ratio)} ({format_change(ratio_ci[0])} to {format_change(ratio_ci[1])})"


def format_throughput(seconds: float, bytes_moved: float | None, flops: float | None) -> str:
    """Format GB/s and TFLOP/s. The text is empty if the benchmark states neither kind of work."""
    rates = ((bytes_moved, 1e9, "GB/s"), (flops, 1e12, "TFLOP/s"))
    return ", ".join(
        f"{_four_digits(work / seconds / scale)} {unit}"
        for work, scale, unit in rates
        if work and seconds > 0
    )


def format_share(share: float) -> str:
    return f"{share:.{0 if share >= 0.0995 else 1}%}"


def _four_digits(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 999.95 else f"{number:#.4g}"


def format_value(value: float, unit: str, quote: Callable[[str], str] = str) -> str:
    """Format a value with its unit. A unit that is not one of ours goes through `quote`."""
    if unit == "seconds":
        return format_seconds(value)
    scale, symbol = 1, quote(unit)
    if unit == "bytes":
        scale, symbol = next((u for u in _BYTE_UNITS if abs(value) >= u[0]), _BYTE_UNITS[-1])
    value /= scale
    number = f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
    return number if unit == "unit" else f"{number} {symbol}"


def format_bound(fraction: float) -> str:
    """Format a fraction as a percentage, rounded up."""
    return f"{math.ceil(round(fraction * 1000, 6)) / 10:.1f}%"


def format_bytes(count: float) -> str:
    return format_value(count, "bytes")
