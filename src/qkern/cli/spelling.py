"""How the command writes the arguments that the library's remarks and errors advise."""

from qkern._utils.wording import quoted

_OPTION_NAMES = {"groups": "group", "scoring": "metric", "random_state": "seed"}
"""The arguments whose option has another name."""
_WHOLE_OPTIONS: dict[tuple[str, bool], str] = {
    ("groups", False): "--group none",
    ("order", False): "--order none",
    ("order", True): "--order file",
    ("robust_target", False): "--keep-outliers",
}
"""The flags that are not simply `--name` and `--no-name`."""
_COLUMN_ARGUMENTS = ("target", "drop", "keep", "numeric", "categorical", "groups", "order")
"""Their values are the user's own text, which is quoted."""


def as_option(name: str, value: object) -> str:
    """A Python argument as the option that does the same. A `value` of `...` is none."""
    option = _OPTION_NAMES.get(name, name).replace("_", "-")
    if isinstance(value, bool):
        flag = f"--{option}" if value else f"--no-{option}"
        return _WHOLE_OPTIONS.get((name, value), flag)
    if value is ...:
        return f"--{option}"
    if isinstance(value, list | tuple):
        return " ".join(as_option(name, each) for each in value)
    return f"--{option} {quoted(value) if name in _COLUMN_ARGUMENTS else value}"
