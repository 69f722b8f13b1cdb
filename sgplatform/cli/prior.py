"""`sgp prior`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sgplatform.cli._shared import current_store, format_option, print_rows, say

_PREDICATE_COLUMNS = {"name": "predicate", "count": "count", "share": "share", "walked": "walked"}
_ARRANGEMENT_COLUMNS = {
    "name": "boxes",
    **{column: column for column in ("count", "share", "mean", "variance", "min", "max")},
}
_WALK_OPTIONS = (
    click.option("--dataset", help="Whose statistics. Needed where several datasets have some."),
    click.option(
        "--lambda",
        "balance",
        type=click.FloatRange(0, 1, max_open=True),
        help="The walk's chance of another step; 0 gives the counts alone. [default: 0.5]",
    ),
    click.option(
        "--temperature",
        type=click.FloatRange(0, min_open=True),
        help="Labels are as similar as exp(cosine / temperature). [default: 0.07]",
    ),
    click.option(
        "--embeddings",
        metavar="FILE|MODEL",
        help="A GloVe file, or a text encoder's hub name or folder. [default: MiniLM]",
    ),
)


def _walk_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_WALK_OPTIONS):
        function = option(function)
    return function


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@click.group("prior")
def command() -> None:
    """Show or export a dataset's prior graph and ABS statistics."""


@command.command()
@click.argument("subject")
@click.argument("target", metavar="OBJECT")
@_walk_options
@click.option(
    "--limit",
    type=click.IntRange(1),
    help="Most predicates. [default: in a table, the observed ones and the ten likeliest; else all]",
)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also draw the factors' distributions, to a .png, .svg or .pdf file.",
)
@format_option
def show(
    subject: str, target: str, limit: int | None, plot: Path | None, output_format: str, **options: Any
) -> None:
    """Print the predicates and box arrangements of a pair of labels, also one never seen.

    count and share are what was observed. walked is Pr(predicate | SUBJECT, OBJECT) after the random walk.
    """
    from sgplatform.priors.describe import describe_pair
    from sgplatform.retrieval.stored_prior import load_prior

    store = current_store()
    if plot:
        store.refuse_to_overwrite(plot)
    prior = load_prior(store, **_given(options))
    rows = describe_pair(prior, subject, target)
    predicates, arrangements = rows[: len(prior.predicates)], rows[len(prior.predicates) :]
    if plot:
        from sgplatform.priors.plot import plot_pair

        plot_pair(prior.statistics, subject, target, plot)
    if not any(row["count"] for row in predicates):
        say(f"No relation from {subject!r} to {target!r} was observed.")
    if output_format != "table":
        print_rows(predicates[:limit] + arrangements, output_format)
        return
    shown = (
        predicates[:limit] if limit else predicates[:10] + [row for row in predicates[10:] if row["count"]]
    )
    _print_columns(shown, _PREDICATE_COLUMNS)
    click.echo()
    _print_columns(arrangements, _ARRANGEMENT_COLUMNS)


def _print_columns(rows: list[dict[str, Any]], titles: dict[str, str]) -> None:
    print_rows(({title: row[column] for column, title in titles.items()} for row in rows), "table")


@command.command()
@click.argument(
    "file_format", metavar="FORMAT", type=click.Choice(["npz", "pyg", "graphml"], case_sensitive=False)
)
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@_walk_options
@format_option
def export(file_format: str, out: Path, output_format: str, **options: Any) -> None:
    """Write the counts, ABS statistics, similarities and walked prior to a file.

    FORMAT is npz, pyg (HeteroData) or graphml.
    """
    from sgplatform.retrieval.stored_prior import export_prior

    prior = export_prior(current_store(), file_format, out, **_given(options))
    sizes = {"categories": prior.categories, "predicates": prior.predicates, "pairs": prior.statistics}
    print_rows([{"file": str(out), **{name: len(each) for name, each in sizes.items()}}], output_format)
