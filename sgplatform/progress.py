"""Progress on stderr, with rate and time left."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich import progress as bars
from rich.console import Console
from rich.text import Text

T = TypeVar("T")


class _RateColumn(bars.ProgressColumn):
    def render(self, task: bars.Task) -> Text:
        seconds = task.finished_time or task.elapsed
        return Text(f"{task.completed / seconds if seconds else 0:,.1f} {task.fields['unit']}/s")


@contextmanager
def progress_bar(title: str, total: int | None, unit: str, *, show: bool) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar by a number of units."""
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        _RateColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not show,
    ) as display:
        task = display.add_task(title, total=total, unit=unit)
        yield lambda done: display.advance(task, done)


def tracked(items: Collection[T], title: str, unit: str, *, show: bool) -> Iterator[T]:
    """The items, under a bar that advances as each is done."""
    with progress_bar(title, len(items), unit, show=show and len(items) > 0) as advance:
        for item in items:
            yield item
            advance(1)
