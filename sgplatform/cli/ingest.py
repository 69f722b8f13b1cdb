from pathlib import Path

import click

from sgplatform.cli._shared import current_store, format_option, print_rows, say
from sgplatform.names import DEFAULT_DATASET

_UNREAD_PICTURES = (".heic", ".heif", ".avif", ".jxl", ".jp2", ".dng", ".cr2", ".cr3", ".nef", ".arw")


@click.command("ingest")
@click.argument("paths", nargs=-1, required=True)
@click.option(
    "--dataset", default=DEFAULT_DATASET, show_default=True, help="The dataset to add the images to."
)
@click.option("--split", help="Their split in that dataset, such as train or test.")
@click.option("--profile", metavar="NAME|FILE", help="Models and thresholds.  [default: photo]")
@click.option("--model", metavar="NAME|FOLDER", help="The relation model; see `sgp models`.")
@click.option(
    "--boxes",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Your own detections, in COCO format. Only attributes and relations are predicted.",
)
@click.option("--device", help="cpu, cuda or cuda:N.  [default: CUDA when present]")
@format_option
def command(
    paths: tuple[str, ...],
    dataset: str,
    split: str | None,
    profile: str | None,
    model: str | None,
    boxes: Path | None,
    device: str | None,
    output_format: str,
) -> None:
    """Detect objects, attributes and relations in images, and store them.

    PATHS are files, folders and globs. Finished files are skipped, so an interrupted run resumes.
    """
    from sgplatform.images.finding import find_images

    found = find_images(paths)
    for suffix in _UNREAD_PICTURES:
        if found.ignored[suffix]:
            say(f"Left out {found.ignored[suffix]} {suffix} file(s): convert them to JPEG or PNG.")
    found.require_files()  # before a store is made or a model loaded

    from sgplatform.cli.import_ import print_findings
    from sgplatform.formats import ImportReport
    from sgplatform.ingest import ingest_images

    report = ingest_images(
        current_store(create=True),
        found,
        dataset=dataset,
        split=split,
        profile=profile,
        model=model,
        boxes=boxes,
        device=device,
        progress=True,
    )
    of_boxes = ImportReport(findings=report.findings)
    print_findings(of_boxes)
    for failure in report.failures:
        say(f"Failed: {failure}")
    print_rows([report.counts()], output_format)
    if report.failures or of_boxes.left_out:
        raise click.exceptions.Exit(1)
