"""What `sgp search`, `sgp find` and `sgp similar` share."""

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


limit_option = click.option(
    "--limit", type=click.IntRange(0), default=20, show_default=True, help="Most scenes; 0 for all."
)


def dataset_options(command: Callable[..., Any]) -> Callable[..., Any]:
    command = click.option("--split", metavar="NAME", help="Only the images of this split.")(command)
    return click.option("--dataset", metavar="NAME", help="Only this dataset's images and human labels.")(
        command
    )


def scope_options(command: Callable[..., Any]) -> Callable[..., Any]:
    description = "Only `human` labels, only `predicted` ones, or only one model version's."
    return dataset_options(click.option("--source", metavar="NAME", help=description)(command))


def match_row(match: "Match", output_format: str) -> dict[str, Any]:
    objects: Any = [vars(one) for one in match.objects]
    if output_format == "table":
        objects = ", ".join(
            f"{match.caption_of(one)} [{' '.join(f'{x:.0f}' for x in one.box)}]" for one in match.objects
        )
    return {"image": match.image, "name": match.name, "score": match.score, "objects": objects}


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
