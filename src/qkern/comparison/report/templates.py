"""Filling the HTML templates, in which users' text stays text."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from qkern._utils.remarks import Remark
from qkern._utils.wording import printable
from qkern.comparison.report import wording


def filled(template: str, **values: object) -> str:
    """The HTML of this folder's template of that name, with these values as its variables."""
    return _environment.get_template(f"{template}.html.j2").render(**values)


def _without_control_characters(value: object) -> object:
    """A value as a template shows it: text has its control characters spelled out."""
    # Jinja's finished HTML is a subclass of str, and would be escaped again as a plain one.
    if type(value) is str or isinstance(value, Remark):
        return printable(str(value))
    return value


def _count_text(count: int | None) -> str:
    """The templates' `number` filter, which separates thousands."""
    return "unknown" if count is None else f"{count:,}"


_environment = Environment(
    loader=PackageLoader(__package__, ""),
    autoescape=True,
    finalize=_without_control_characters,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters["number"] = _count_text
_environment.globals["wording"] = wording
