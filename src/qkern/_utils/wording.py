"""Users' text inside messages."""

import textwrap
from collections.abc import Iterable
from typing import Any


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def quoted(text: Any, most: int = 50) -> str:
    """Shortened and in quotes, with control characters spelled out."""
    return repr(shortened(str(text), most))


def joined(parts: Iterable[str], most: int, rest: str = "{} more") -> str:
    """The first few parts, and how many others there are."""
    parts = list(parts)
    more = f" and {rest.format(len(parts) - most)}" if len(parts) > most else ""
    return ", ".join(parts[:most]) + more


def listed(names: Iterable[Any], most: int = 8) -> str:
    return joined(map(quoted, names), most)


def counted(count: Any, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def printable(text: str) -> str:
    """Text that cannot drive a terminal. Line ends stay."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def wrapped(text: str) -> str:
    return textwrap.fill(
        text, 100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
