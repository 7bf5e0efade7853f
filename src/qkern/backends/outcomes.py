"""The ways in which libraries write a shot's outcome."""

import operator
from typing import SupportsIndex


def outcome_number(key: str | SupportsIndex) -> int:
    """A key of a counts dictionary as an integer.

    The key is a bit string, which may be spaced; or hexadecimal after 0x; or an integer already.
    """
    if isinstance(key, str):
        base = 16 if key.startswith(("0x", "0X")) else 2
        number = int(key.replace(" ", ""), base)
    else:
        number = operator.index(key)
    if number < 0:
        raise ValueError(f"the outcome {key!r} is negative")
    return number
