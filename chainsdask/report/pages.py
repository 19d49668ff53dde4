"""HTML from templates. Everything that is put in is escaped."""

import functools
from typing import Any

import jinja2


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("chainsdask.report")
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)


def render(template: str, **values: Any) -> bytes:
    return _templates().get_template(template).render(**values).encode(errors="backslashreplace")
