"""What `sgp find` and `sgp similar` share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from sgplatform.cli._shared import say

if TYPE_CHECKING:
    from sgplatform.retrieval.search import Match
    from sgplatform.store import Store

M = TypeVar("M", bound="Match")

sheet_option = click.option(
    "--sheet",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Also draw the scenes on one picture, with the matched objects outlined.",
)


def scope_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for name, description in (
        ("--source", "Only `human` labels, only `predicted` ones, or only one model version's."),
        ("--split", "Only the images of this split."),
        ("--dataset", "Only this dataset's images and human labels."),
    ):
        command = click.option(name, metavar="NAME", help=description)(command)
    return command


def with_sheet(store: "Store", matches: Iterable[M], sheet: Path | None) -> Iterable[M]:
    if sheet is None:
        return matches
    from sgplatform.drawing import save_picture
    from sgplatform.retrieval.sheet import draw_matches

    store.refuse_to_overwrite(sheet)
    if matches := list(matches):
        save_picture(draw_matches(store, matches), sheet)
        say(f"Drew {sheet}")
    return matches
