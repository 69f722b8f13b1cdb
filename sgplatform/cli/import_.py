"""`sgp import`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sgplatform.cli._shared import current_store, format_option, print_json, print_rows, say
from sgplatform.formats.choices import IMPORT_FORMATS

if TYPE_CHECKING:
    from sgplatform.formats import ImportReport

_RECORDS_SHOWN = {"left out": 10, "repaired": 2, "noted": 2}


@click.command("import")
@click.argument("file_format", metavar="FORMAT", type=click.Choice(IMPORT_FORMATS, case_sensitive=False))
@click.argument("path", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--dataset", help="The dataset to import into. Only jsonl can name its own.")
@click.option("--split", help="The split of every scene. [default: what the file or its name says]")
@click.option(
    "--images", type=click.Path(exists=True, file_okay=False), help="The folder of the image files."
)
@click.option("--source", help="The model that made the rows which name no source. [default: human]")
@click.option("--label-map", metavar="FILE|aug", help="Rename, merge or drop names: TOML, JSON or CSV.")
@click.option("--dry-run", is_flag=True, help="Give the report, and store nothing.")
@format_option
def command(file_format: str, path: Path, output_format: str, **options: Any) -> None:
    """Bring an annotation file into the store.

    FORMAT is vrd, vg, vg-h5, gqa, openimages, coco or jsonl. PATH is the annotation file; its vocabulary and
    size files lie beside it. The exit status is 1 if anything had to be left out.
    """
    from sgplatform.formats import import_dataset

    if options["dataset"] is None and file_format != "jsonl":
        raise click.UsageError("Missing option '--dataset'.")
    store = None if options["dry_run"] else current_store(create=True)
    progress = sys.stderr.isatty()
    report = import_dataset(store, file_format, path, progress=progress, **options)
    if output_format == "json":
        print_json([report.as_dict()])
    else:
        print_rows([report.counts()], output_format)
        splits = ", ".join(f"{split} {count:,}" for split, count in report.splits.items())
        say(f"Read {', '.join(Path(file).name for file in report.files)} in {report.seconds:.1f} s.")
        say(f"Splits: {splits or 'none'}. Sources: {', '.join(sorted(report.sources)) or 'none'}.")
        if report.replaced_labels:
            say(f"Replaced {report.replaced_labels:,} stored human labels that the file changes or drops.")
        print_findings(report)
    if options["dry_run"]:
        say("Dry run: nothing was stored.")
    if report.left_out:
        raise SystemExit(1)


def print_findings(report: "ImportReport") -> None:
    """On stderr, the worst first."""
    for action, shown in _RECORDS_SHOWN.items():
        for finding in (one for one in report.findings if one.action == action):
            say(f"{action.capitalize()} ({finding.count:,}): {finding.cause}")
            for record in finding.records[:shown]:
                say(f"  {record}")
            if finding.count > shown:
                say(f"  and {finding.count - shown:,} more")
