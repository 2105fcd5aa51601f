"""Self-contained HTML pages, in which users' text stays text."""

from typing import Any

import jinja2


def render(template: str, *, title: str, oracle: bool, **values: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("asm_jax.evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template(template).render(title=title, oracle=oracle, **values)
