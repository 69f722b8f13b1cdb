"""`sgp query`."""

import json

import click

from sgplatform.cli._shared import current_store, format_option, parameter_option, print_rows, timeout_option


@click.command()
@click.argument("name", required=False)
@parameter_option
@click.option("--dataset", metavar="NAME", help="Short for --param dataset=NAME.")
@click.option("--limit", type=click.IntRange(1), help="Short for --param limit=K.")
@click.option("--show", is_flag=True, help="Print the query and its documentation, and do not run it.")
@timeout_option
@format_option
def command(
    name: str | None,
    parameters: dict[str, str],
    dataset: str | None,
    limit: int | None,
    show: bool,
    timeout: float,
    output_format: str,
) -> None:
    """Run a named Cypher query, or your own .cypher file. Without NAME, list the queries."""
    from sgplatform.retrieval.library import REQUIRED, list_queries, load_query, run_query

    if name is None:
        rows = [
            {
                "name": query.name,
                "parameters": " ".join(
                    key
                    if one.default is REQUIRED
                    else f"[{key}]"
                    if one.default is None
                    else f"[{key}={json.dumps(one.default)}]"
                    for key, one in query.parameters.items()
                ),
                "summary": query.summary,
            }
            for query in list_queries()
        ]
        print_rows(rows, output_format)
    elif show:
        click.echo(load_query(name).path.read_text(encoding="utf-8-sig").rstrip())
    else:
        short = {key: value for key, value in (("dataset", dataset), ("limit", limit)) if value is not None}
        print_rows(
            run_query(current_store(), name, parameters | short, timeout=timeout or None), output_format
        )
