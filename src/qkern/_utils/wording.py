"""Users' text inside messages."""

import textwrap
from collections.abc import Iterable
from typing import SupportsFloat

_LINE_WIDTH = 100


def shortened(text: str, most: int) -> str:
    """At most `most` characters, of which the last is "…" if any were cut."""
    return text if len(text) <= most else f"{text[: most - 1]}…"


def quoted(text: object, most: int = 50) -> str:
    """Shortened and in quotes, with control characters spelled out."""
    return repr(shortened(str(text), most))


def joined(parts: Iterable[str], most: int, rest: str = "{} more") -> str:
    """The first few parts, and how many others there are: "a, b and 3 more"."""
    parts = list(parts)
    shown = ", ".join(parts[:most])
    if len(parts) <= most:
        return shown
    return f"{shown} and {rest.format(len(parts) - most)}"


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few names, each in quotes, and how many others there are."""
    return joined(map(quoted, names), most)


def counted(count: SupportsFloat, noun: str) -> str:
    """A number with its noun in the singular or plural: "1 row", "1,200 rows", "3 classes"."""
    if count == 1:
        return f"{count:,} {noun}"
    ending = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def printable(text: str) -> str:
    """Text that cannot drive a terminal: control characters are spelled out. Line ends stay."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def wrapped(text: str) -> str:
    """A paragraph broken into lines between words, with all but the first indented."""
    return textwrap.fill(
        text, _LINE_WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )


def wrapped_lines(paragraphs: Iterable[str]) -> list[str]:
    """Each paragraph that is not empty, wrapped for a terminal."""
    return [wrapped(paragraph) for paragraph in paragraphs if paragraph]


def text_of_sections(*sections: list[str]) -> str:
    """Sections of lines as printable text, with a blank line between them."""
    return printable("\n\n".join("\n".join(lines) for lines in sections if lines))
