import sys

import click

from sgplatform.cli._shared import current_store, format_option, parameter_option, print_rows, timeout_option


@click.command()
@click.argument("text")
@parameter_option
@click.option("--write", is_flag=True, help="Let the query change the graph. Run `sgp check` afterwards.")
@timeout_option
@format_option
def command(text: str, parameters: dict[str, str], write: bool, timeout: float, output_format: str) -> None:
    """Run a Cypher query. TEXT may be - for standard input.

    A parameter that reads as JSON (20, 0.5, true, [1, 2], "20") is that value, and any other is text.
    """
    from sgplatform.retrieval.library import json_or_text

    text = sys.stdin.read() if text == "-" else text
    values = {name: json_or_text(value) for name, value in parameters.items()}
    rows = current_store(create=write).cypher(text, values, write=write, timeout=timeout or None)
    print_rows(rows, output_format)
