import click

from sgplatform.cli._shared import current_store, format_option, print_json, print_rows

_BRIEF = ("id", "kind", "status", "started", "seconds", "model", "failed")


@click.command()
@click.argument("run", type=int, required=False)
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True, help="Most runs listed.")
@format_option
def command(run: int | None, limit: int, output_format: str) -> None:
    """List the latest runs, or show one with its settings, results and failed files. Times are UTC."""
    catalog = current_store().catalog
    if run is None:
        rows = catalog.runs(limit)
        brief = ({name: row[name] for name in _BRIEF} for row in rows)
        print_rows(brief if output_format == "table" else rows, output_format)
        return
    failures = catalog.failures(run)
    (row,) = (row for row in catalog.runs() if row["id"] == run)
    if output_format == "json":
        print_json([{**row, "failures": failures}])
        return
    fields = [(name, row[name]) for name in (*_BRIEF, "error") if row[name] is not None]
    fields += [*row["settings"].items(), *row["results"].items()]
    fields += [("failed file", f"{failure['path']}: {failure['cause']}") for failure in failures]
    print_rows(({"field": name, "value": value} for name, value in fields), output_format)
