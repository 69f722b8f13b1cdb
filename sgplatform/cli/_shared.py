"""Options and output that the commands share."""

import csv
import importlib
import json
import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from sgplatform.store import Store

Row = Mapping[str, Any]
_SECONDS_TO_JOIN = 0.4

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv"], case_sensitive=False),
    default="table",
    show_default=True,
    help="How to print the result.",
)
timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(0),
    default=60,
    show_default=True,
    help="Seconds after which the query is stopped; 0 for never.",
)


def _named_values(
    _context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    if bad := [text for text in given if "=" not in text]:
        raise click.BadParameter(f"write NAME=VALUE, not {bad[0]}")
    return dict(text.split("=", 1) for text in given)


parameter_option = click.option(
    "--param",
    "parameters",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_named_values,
    help="The value of $NAME in the query. Repeat it for each.",
)


def current_store(*, create: bool = False, meanwhile: str | None = None) -> "Store":
    """The store that `--store` names, open until the command ends. Only commands that add data create it.

    The module `meanwhile` is imported if there is an engine to wait for.
    """
    from sgplatform.store import open_store

    context = click.get_current_context()
    if not meanwhile:
        return context.with_resource(open_store(context.obj, create=create))
    with ThreadPoolExecutor(1) as pool:
        opening = pool.submit(open_store, context.obj, create=create)
        if wait([opening], _SECONDS_TO_JOIN).not_done:
            importlib.import_module(meanwhile)
        return context.with_resource(opening.result())


def say(message: str) -> None:
    """Tell the user something that is not the result."""
    click.echo("\n".join(map(_printable, message.split("\n"))), err=True)


def _printable(text: str) -> str:
    """A name from a file could otherwise send escape codes to the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def print_json(value: Any) -> None:
    click.echo(_as_json(value))


def print_rows(rows: Iterable[Row], output_format: str) -> None:
    """Print to stdout. JSON and CSV stream."""
    {"json": _print_json_rows, "csv": _print_csv, "table": _print_table}[output_format](rows)


def _as_text(value: Any) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


def _as_json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=_as_text)
    if "NaN" in text or "Infinity" in text:  # JSON has no such numbers
        return json.dumps(json.loads(text, parse_constant=str), ensure_ascii=False)
    return text


def _print_json_rows(rows: Iterable[Row]) -> None:
    separator = "["
    for row in rows:
        sys.stdout.write(f"{separator}\n{_as_json(row)}")
        separator = ","
    click.echo("[]" if separator == "[" else "\n]")


def _print_csv(rows: Iterable[Row]) -> None:
    remaining = iter(rows)
    if (first := next(remaining, None)) is None:
        return
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_csv_cell, first))
    writer.writerows([_csv_cell(row.get(column)) for column in first] for row in chain([first], remaining))


def _csv_cell(value: Any) -> Any:
    if isinstance(value, bytes):
        return _as_text(value)
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return _as_json(value) if isinstance(value, list | tuple | dict) else value


def _print_table(rows: Iterable[Row]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    if not (rows := list(rows)):
        say("No rows.")
        return
    columns = [
        Column(Text(name), overflow="fold", justify="right" if isinstance(value, int | float) else "left")
        for name, value in rows[0].items()
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(_table_cell(row.get(name))) for name in rows[0]))
    # In a pipe, folded cells would break grep.
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def _table_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.3g}" if 0 < abs(value) < 0.01 else str(round(value, 3))
    return _printable(_as_json(value) if isinstance(value, list | tuple | dict) else _as_text(value))
