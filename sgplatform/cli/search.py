"""`sgp search`."""

from itertools import chain, islice
from pathlib import Path

import click

from sgplatform.cli._search import dataset_options, limit_option, match_row, sheet_option, with_sheet
from sgplatform.cli._shared import current_store, format_option, print_rows, say

_LOOKED_AT = 20


@click.command()
@click.argument("text", nargs=-1, required=True)
@dataset_options
@limit_option
@click.option(
    "--explain", "only_explain", is_flag=True, help="Show how TEXT is understood, and do not search."
)
@sheet_option
@format_option
def command(
    text: tuple[str, ...],
    dataset: str | None,
    split: str | None,
    limit: int,
    only_explain: bool,
    sheet: Path | None,
    output_format: str,
) -> None:
    """Find scenes by describing them in your own words.

    \b
    sgp search "a woman in a red dress"
    sgp search "two dogs on a beach but no people"
    sgp search "a cup left of a laptop" --sheet desks.png
    """
    from sgplatform.retrieval.sentences.search import SentenceSearch

    if only_explain and sheet:
        raise click.UsageError("--explain does not search: leave out --sheet")
    store = current_store()
    search = SentenceSearch(store, " ".join(text), dataset=dataset, split=split)
    if only_explain:
        click.echo(search.explanation())
        return
    if taken := search.substitutions():
        say(f"Stored names taken for your words. {'; '.join(taken)}")
    if search.without_vectors:
        say(
            f"Images with no vectors, searched by their labels alone: {search.without_vectors:,}. "
            "`sgp ingest` of their files adds them."
        )
    matches = search.matches(max(limit, _LOOKED_AT) if limit else None)
    first = list(islice(matches, _LOOKED_AT))
    if not any(match.fits for match in first):
        say("Nothing fits. These are the nearest:" if first else "Nothing fits.")
    shown = with_sheet(store, islice(chain(first, matches), limit or None), sheet)
    if first or output_format != "table":
        print_rows((match_row(one, output_format) | {"fits": one.fits} for one in shown), output_format)
