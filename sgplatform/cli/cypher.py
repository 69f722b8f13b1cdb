import json
import sys
from contextlib import suppress
from typing import Any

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
    text = sys.stdin.read() if text == "-" else text
    values = {name: _value(value) for name, value in parameters.items()}
    rows = current_store(create=write).cypher(text, values, write=write, timeout=timeout or None)
    print_rows(rows, output_format)


def _value(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text)
    return text
