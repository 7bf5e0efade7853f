"""What counts as a credential, and values without theirs."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_CREDENTIAL_NAME = re.compile(
    r"token|secret|passw|passphrase|credential|cookie|authoriz|signature|bearer|apikey"
    r"|(access|private).?key|(^|[\W_])(key|auth|authentication|jwt|pwd|sig)$|(^|[\W_])jwt",
    re.IGNORECASE,
)
_LOGIN = re.compile(r"(?<=://)[^/\s]+@")
"""The "user:password@" of a URL."""
_FIELD = re.compile(r"(?:^|(?<=[?&;\n]))([\w-]+)(?:=|: )[^&;\n]+[&;]?")
"""A name with its value, in a query, a connection string or a header."""
_TOKEN = re.compile(r"\bBearer \S+|\beyJ[\w-]+\.[\w-]+\.[\w-]*")
"""A bearer token, or a JSON Web Token."""
_MOST_DEPTH = 3
"""How many objects down a credential is looked for. Not tuned: it reaches
`client.session.auth` and ends any cycle."""


def is_credential(name: object, value: object) -> bool:
    """Whether an attribute, a key or a header is named like one, and is set."""
    if isinstance(name, bytes):
        name = name.decode(errors="replace")
    is_set = isinstance(value, str | bytes | tuple | list | Mapping) and len(value) > 0
    return is_set and isinstance(name, str) and _CREDENTIAL_NAME.search(name) is not None


def is_credential_pair(item: object) -> bool:
    """Whether an item is a name with a credential, as in a list of headers."""
    return isinstance(item, list | tuple) and len(item) == 2 and is_credential(*item)


def redacted(value: Any, depth: int = _MOST_DEPTH) -> Any:
    """A value without the credentials in its texts, mappings and lists.

    If it has none, the very same object comes back, so `is` tells whether any was found. Any other
    object that holds one, at most `depth` objects down, becomes None.
    """
    if isinstance(value, str):
        return _redacted_text(value)
    if isinstance(value, Mapping):
        return _redacted_mapping(value, depth)
    if isinstance(value, list | tuple):
        return _redacted_sequence(value, depth)
    if depth == 0 or callable(value):
        return value
    attributes = getattr(value, "__dict__", None)
    if attributes and redacted(attributes, depth - 1) is not attributes:
        return None
    return value


def _redacted_text(text: str) -> str:
    """A text without its logins, its tokens, and its fields that are named like credentials."""

    def unless_credential(field: re.Match[str]) -> str:
        return "" if _CREDENTIAL_NAME.search(field[1]) else field[0]

    cleaned = _LOGIN.sub("", text)
    cleaned = _TOKEN.sub("", cleaned)
    cleaned = _FIELD.sub(unless_credential, cleaned)
    if cleaned == text:
        return text
    return cleaned.rstrip("?&;")  # the separator before a field that has gone


def _redacted_mapping(mapping: Mapping[object, object], depth: int) -> Mapping[object, object]:
    """A dict without the entries that are credentials, or the mapping itself if it holds none."""
    kept = {
        key: redacted(value, depth)
        for key, value in mapping.items()
        if not is_credential(key, value)
    }
    is_unchanged = len(kept) == len(mapping) and all(kept[key] is mapping[key] for key in kept)
    return mapping if is_unchanged else kept


def _redacted_sequence(items: Sequence[object], depth: int) -> Sequence[object]:
    """A list or tuple without the pairs that are credentials, or the same one if it holds none."""
    kept = [redacted(item, depth) for item in items if not is_credential_pair(item)]
    if len(kept) == len(items) and all(new is old for new, old in zip(kept, items, strict=True)):
        return items
    return kept if isinstance(items, list) else tuple(kept)


class RedactedDict(dict[str, Any]):
    """A dict that keeps its credentials, but prints without them."""

    def __repr__(self) -> str:
        return repr(redacted(dict(self)))
