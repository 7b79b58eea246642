"""The console: messages, and progress as a bar on a terminal or as plain lines in a log."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta

from rich import box, progress
from rich.console import Console, JustifyMethod
from rich.table import Table

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 10.0
_SHORT_JOB = 20  # iterations; a job this short gets a line for each row
_HEADLINES = ("train/loss", "train/return", "eval/", "sample/")


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        serious = record.levelno >= logging.WARNING
        prefix = f"{record.levelname.lower()}: " if serious else ""
        # A closed terminal or a log on a full disk is no reason to lose a run.
        with suppress(OSError):
            stream = sys.stderr if serious else sys.stdout
            print(prefix + record.getMessage(), file=stream, flush=True)


@contextmanager
def speaking(leader: bool = True) -> Iterator[None]:
    """Send this package's messages to the console.

    Ranks other than 0 keep to errors, and to warnings logged with `extra={"any_rank": True}`.
    """
    package = logging.getLogger("launcher")
    before = package.handlers, package.level, package.propagate
    handler = _Handler()
    if not leader:
        handler.addFilter(lambda r: r.levelno >= logging.ERROR or hasattr(r, "any_rank"))
    package.handlers, package.propagate = [handler], False
    package.setLevel(logging.INFO if leader else logging.WARNING)
    try:
        yield
    finally:
        package.handlers, package.propagate = before[0], before[2]
        package.setLevel(before[1])


def is_quiet() -> bool:
    return not log.isEnabledFor(logging.INFO)


def show_table(
    headers: Sequence[str], rows: Iterable[Iterable[str]], justify: JustifyMethod = "left"
) -> None:
    if is_quiet():
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for header in headers:
        table.add_column(header, justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*row)
    width = None if sys.stdout.isatty() else 200
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)


def headline(row: Mapping[str, float | None]) -> str:
    """Drop each metric's section from its name, unless two would then read the same."""
    shown = {name: v for name, v in row.items() if name.startswith(_HEADLINES) and v is not None}
    short = [name.partition("/")[2] for name in shown]
    return "  ".join(
        f"{label if short.count(label) == 1 else name} "
        f"{value:{',' if isinstance(value, int) else '.4g'}}"
        for label, (name, value) in zip(short, shown.items(), strict=True)
    )


class ProgressDisplay:
    def __init__(self, total_iterations: int | None) -> None:
        self._total = total_iterations
        self._first: tuple[float, float] | None = None  # time and fraction at the first row
        self._printed_at = -_SECONDS_BETWEEN_LINES
        self._bar: progress.Progress | None = None
        if sys.stdout.isatty() and not is_quiet():
            columns = (
                progress.BarColumn(bar_width=20),
                progress.TextColumn("{task.description}", markup=False),
            )
            self._bar = progress.Progress(*columns, refresh_per_second=4, transient=True)
            self._task = self._bar.add_task("", total=1.0)
            self._bar.start()

    def show(self, row: Mapping[str, float], fraction: float) -> None:
        now, fraction = time.monotonic(), min(fraction, 1.0)
        parts = [f"{fraction:4.0%}", f"iteration {row['iteration']:,}"]
        parts[-1] += f"/{self._total:,}" if self._total else ""
        if rate := row.get("time/trajectories_per_second"):
            parts.append(f"{rate:,.0f} traj/s")
        since, then = self._first = self._first or (now, fraction)
        if then < fraction < 1:
            left = (now - since) * (1 - fraction) / (fraction - then)
            parts.append(f"{timedelta(seconds=round(left))} left")
        status = "  ".join(parts)

        notable = any(name.startswith("eval/") for name in row) or fraction == 1
        overdue = now - self._printed_at > _SECONDS_BETWEEN_LINES
        if self._bar:
            self._bar.update(self._task, completed=fraction, description=status)
        if notable or (overdue and not self._bar) or 0 < (self._total or 0) <= _SHORT_JOB:
            self._printed_at = now
            log.info(f"{status}  {headline(row)}".rstrip())

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
