"""Terminal output. Markup is off, since file and sequence names are users' text."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column, Table

CLEAR_LINE = "\r\x1b[K"

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def progress_bar() -> Progress:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    return Progress(*columns, console=err, transient=True, refresh_per_second=4, disable=not err.is_terminal)


@contextmanager
def step_line() -> Iterator[Callable[[str], None]]:
    """Yields a function that shows the latest step: in place on a terminal, and now and then in a log."""
    shown_s = 0.0

    def show(step: str) -> None:
        nonlocal shown_s
        if monotonic() - shown_s > (0.1 if err.is_terminal else 10):
            shown_s = monotonic()
            text = f"{CLEAR_LINE}{step[: err.width - 1]}" if err.is_terminal else f"{step}\n"
            print(text, end="", file=err.file, flush=True)

    try:
        yield show
    finally:
        if shown_s and err.is_terminal:
            print(CLEAR_LINE, end="", file=err.file, flush=True)


def table(headers: Iterable[str], rows: Iterable[Iterable[str]]) -> Table:
    """Text in the first column, figures in the rest."""
    first, *rest = headers
    columns = Column(first, overflow="fold"), *(Column(header, justify="right") for header in rest)
    result = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        result.add_row(*row)
    return result
