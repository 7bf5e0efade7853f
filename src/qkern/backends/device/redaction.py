"""What counts as a credential, and values without theirs."""

import re
from collections.abc import Mapping
from typing import Any

_NAME = re.compile(
    r"token|secret|passw|passphrase|credential|cookie|authoriz|signature|bearer|apikey"
    r"|(access|private).?key|(^|[\W_])(key|auth|authentication|jwt|pwd|sig)$|(^|[\W_])jwt",
    re.I,
)
_LOGIN = re.compile(r"(?<=://)[^/\s]+@")
_FIELD = re.compile(r"(?:^|(?<=[?&;\n]))([\w-]+)(?:=|: )[^&;\n]+[&;]?")
"""Of a query, a connection string or a header."""
_TOKEN = re.compile(r"\bBearer \S+|\beyJ[\w-]+\.[\w-]+\.[\w-]*")


def is_credential(name: Any, value: Any) -> bool:
    """Whether an attribute, a key or a header is named like one, and is set."""
    if isinstance(name, bytes):
        name = name.decode(errors="replace")
    is_set = isinstance(value, str | bytes | tuple | list | Mapping) and len(value) > 0
    return is_set and isinstance(name, str) and _NAME.search(name) is not None


def is_credential_pair(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2 and is_credential(*item)


def redacted(value: Any, depth: int = 3) -> Any:
    """Without the credentials in its text, mappings and lists. If it has none, the value itself.

    An object that holds one, at most `depth` objects down, becomes None.
    """
    if isinstance(value, str):
        text = _TOKEN.sub("", _LOGIN.sub("", value))
        text = _FIELD.sub(lambda field: "" if _NAME.search(field[1]) else field[0], text)
        return value if text == value else text.rstrip("?&;")
    if not isinstance(value, Mapping | list | tuple):
        parts = getattr(value, "__dict__", None) if depth and not callable(value) else None
        return value if not parts or redacted(parts, depth - 1) is parts else None
    if isinstance(value, Mapping):
        kept = {
            key: redacted(part, depth)
            for key, part in value.items()
            if not is_credential(key, part)
        }
        is_same = len(kept) == len(value) and all(kept[key] is value[key] for key in kept)
        return value if is_same else kept
    items = [redacted(item, depth) for item in value if not is_credential_pair(item)]
    if [*map(id, items)] == [*map(id, value)]:
        return value
    return items if isinstance(value, list) else tuple(items)


class Discreet(dict[str, Any]):
    """Prints without its credentials."""

    def __repr__(self) -> str:
        return repr(redacted(dict(self)))
