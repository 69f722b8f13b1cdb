"""`sgp find`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sgplatform.cli._search import limit_option, match_row, scope_options, sheet_option, with_sheet
from sgplatform.cli._shared import Row, current_store, format_option, print_rows, say, timeout_option

if TYPE_CHECKING:
    from sgplatform.retrieval.search import Match


@click.command()
@click.argument("pattern", nargs=-1, required=True)
@scope_options
@click.option("--min-score", type=click.FloatRange(0, 1), default=0.0, help="Least score of a match.")
@limit_option
@click.option(
    "--explain", "only_explain", is_flag=True, help="Print the search as Cypher, and do not run it."
)
@sheet_option
@timeout_option
@format_option
def command(
    pattern: tuple[str, ...],
    limit: int,
    only_explain: bool,
    sheet: Path | None,
    timeout: float,
    output_format: str,
    **filters: Any,
) -> None:
    """Find the scenes that match a pattern of stored names exactly, best first.

    \b
    sgp find "person ride horse, horse on grass"   the same word is the same object
    sgp find "person next to person#2"             two people
    sgp find "red car * tree"                      an attribute, and any predicate
    sgp find "3+ person, not person wear hat"      three or more people without hats
    """
    from sgplatform.retrieval.search import explain, find

    if only_explain and sheet:
        raise click.UsageError("--explain prints the exact search alone: leave out --sheet")
    store, text = current_store(), " ".join(pattern)
    if only_explain:
        click.echo(explain(store, text, limit=limit or None, **filters))
        return
    matches = find(store, text, limit=limit or None, timeout=timeout or None, **filters)
    print_rows(_rows(with_sheet(store, matches, sheet), text, output_format), output_format)


def _rows(matches: Iterable["Match"], text: str, output_format: str) -> Iterable[Row]:
    match = None
    for match in matches:
        yield match_row(match, output_format)
    if match is None:
        first, *others = text.casefold().split()
        if others and first == others[-1] != "*":
            say(f"The same word is the same object. For another one, write {first}#2.")
        else:
            say("No scene matches. `sgp search` also finds near matches, and takes any words.")
