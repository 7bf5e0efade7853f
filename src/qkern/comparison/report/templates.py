"""Filling the HTML templates, in which users' text stays text."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from qkern._utils.wording import counted, printable
from qkern.comparison.report import wording


def _as_text(value: Any) -> Any:
    return printable(value) if type(value) is str else value


_environment = Environment(
    loader=PackageLoader(__package__, ""),
    autoescape=True,
    finalize=_as_text,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters["number"] = lambda count: "unknown" if count is None else f"{count:,}"
_environment.globals.update(wording=wording, counted=counted)


def filled(template: str, **values: Any) -> str:
    return _environment.get_template(f"{template}.html.j2").render(**values)
