"""`sgp export`."""

import sys
from pathlib import Path
from typing import Any

import click

from sgplatform.cli._shared import current_store, format_option, print_rows, say
from sgplatform.formats.choices import EXPORT_FORMATS, LAYERS


@click.command("export")
@click.argument("file_format", metavar="FORMAT", type=click.Choice(EXPORT_FORMATS, case_sensitive=False))
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--dataset", help="Only this dataset. [default: the whole store]")
@click.option("--split", help="Only this split.")
@click.option(
    "--layer",
    type=click.Choice(LAYERS, case_sensitive=False),
    help="Human labels, predictions, both (all), or each thing once (merged). best is the human labels of "
    "annotated images and the predictions of the rest. [default: all for jsonl and parquet, else best]",
)
@format_option
def command(file_format: str, out: Path, output_format: str, **options: Any) -> None:
    """Write stored scenes to a file.

    FORMAT is jsonl (lossless), vg, vg-h5, coco, parquet, graphml or pyg. An existing OUT is replaced only
    once the new file is whole.
    """
    from sgplatform.formats import export_dataset

    progress = sys.stderr.isatty()
    report = export_dataset(current_store(), file_format, out, progress=progress, **options)
    row = {"file": str(out), **vars(report)}
    if output_format != "json":
        del row["notes"]
    print_rows([row], output_format)
    if report.root:
        say(f"Image names are relative to {report.root}.")
    for note in report.notes:
        say(note)
    if report.other_layers and not options["layer"]:
        say(f"{report.other_layers:,} predicted rows of labelled images are not in it; see --layer.")
