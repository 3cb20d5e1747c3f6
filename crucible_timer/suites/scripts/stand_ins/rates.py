"""The work that a script's own conversion implies: it was told a time, and gave back a rate."""

import math
import numbers
import re

_RATE = re.compile(
    r"\b(?P<prefix>[KMGTP])(?:(?P<binary>i)?B(?:/s(?:ec)?|ps)|(?P<flops>(?i:flop(?:s|s?/s))))\b"
)


def work_implied(axis_label: object, returned: object, seconds: float) -> dict[str, float]:
    """Such as {"bytes_moved": 12e6}. Empty unless the plot's axis names one rate."""
    rate = returned[0] if isinstance(returned, tuple | list) and returned else returned
    units = list(_RATE.finditer(str(axis_label)))
    if len(units) != 1 or not isinstance(rate, numbers.Real) or not 0 < float(rate) < 1e18:
        return {}
    # Scripts keep such a label over a plot of times, and a rounded rate implies too little.
    is_a_time = any(math.isclose(rate, seconds * 1000**n, rel_tol=1e-3) for n in range(4))
    if is_a_time or float(f"{rate:.2g}") == rate:
        return {}
    (unit,) = units
    scale = (1024 if unit["binary"] else 1000) ** ("KMGTP".index(unit["prefix"]) + 1)
    return {"flops" if unit["flops"] else "bytes_moved": round(float(rate) * scale * seconds)}
