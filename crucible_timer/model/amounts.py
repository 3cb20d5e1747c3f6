"""The range of numbers that can be measurements."""

# Beyond these a number is no measurement in any unit, and its ratios would overflow.
SMALLEST, LARGEST = 1e-100, 1e100


def require_amounts(*numbers: float | None) -> None:
    """Raise ValueError for a number that is negative, NaN or out of range."""
    if not all(number is None or 0 <= number < LARGEST for number in numbers):
        raise ValueError("a number is negative or not finite")
