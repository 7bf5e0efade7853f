"""Users' text inside messages."""

from collections.abc import Iterable
from typing import Any


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def quoted(text: Any, most: int = 50) -> str:
    """Shortened and in quotes, with control characters spelled out."""
    return repr(shortened(str(text), most))


def listed(names: Iterable[Any], most: int = 8) -> str:
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def counted(count: Any, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def printable(text: str) -> str:
    """Text that cannot drive a terminal. Line ends stay."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
