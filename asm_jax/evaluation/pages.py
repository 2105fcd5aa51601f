"""Self-contained HTML pages, in which users' text stays text."""

from pathlib import Path
from typing import Any

from asm_jax.errors import UserError
from asm_jax.evaluation import wording


def render(template: str, *, title: str, oracle: bool, **values: Any) -> str:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("asm_jax.evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["wording"] = wording
    return templates.get_template(template).render(title=title, oracle=oracle, **values)


def refuse_overwriting(path: Path, mark: str, what: str) -> None:
    """``mark`` is in every such file that we write."""
    if path.is_dir() or (path.exists() and path.stat().st_size and mark.encode() not in path.read_bytes()):
        raise UserError(f"The output would overwrite {path}, which is not {what}. Choose another --output.")
