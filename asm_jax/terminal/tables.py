"""Tables of users' text, which is never taken as markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from asm_jax.progress import printable

MAX_ROWS = 60


def figure(value: float | None) -> str:
    return "no data" if value is None else f"{value:.3f}"


def show_table(console: Console, title: str, header: Iterable[object], rows: Sequence[Sequence[object]]) -> None:
    def text(value: object) -> Text:
        return value if isinstance(value, Text) else Text(printable(str(value)))

    table = Table(box=box.SIMPLE_HEAD if console.is_terminal else None)
    for name in header:
        table.add_column(text(name), justify="right", overflow="fold")
    for row in rows[:MAX_ROWS]:
        table.add_row(*map(text, row))
    console.print(Text(f"\n{title}", "bold"), table)
    if len(rows) > MAX_ROWS:
        console.print(f"and {len(rows) - MAX_ROWS:,} more")
