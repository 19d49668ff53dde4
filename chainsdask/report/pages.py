"""HTML from templates. Everything that is put in is escaped."""

import functools
from typing import Any

import jinja2

_REPORT = "chainsdask.report"


def render(template: str, *, package: str = _REPORT, **values: Any) -> bytes:
    """Fill in a file of the `package`'s templates folder. Any of them may extend this package's base.html."""
    return _templates(package).get_template(template).render(**values).encode(errors="backslashreplace")


@functools.cache
def _templates(package: str) -> jinja2.Environment:
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(package), jinja2.PackageLoader(_REPORT)])
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
