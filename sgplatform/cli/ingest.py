from collections import Counter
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
@click.option(
    "--detector",
    metavar="NAME|FOLDER|MODULE:FUNCTION",
    help="A trained detector, a Hugging Face model, or a function of your own.  [default: the profile's]",
)
@click.option("--classes", metavar="A,B", help="What a zero-shot detector looks for, or another one keeps.")
@click.option("--model", metavar="NAME|FOLDER", help="The relation model; see `sgp models`.")
@click.option(
    "--boxes",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Your own detections, in COCO format. Only attributes and relations are predicted.",
)
@click.option("--device", help="cpu, cuda, cuda:N or mps.  [default: CUDA when present]")
@click.option(
    "--workers", type=click.IntRange(1), help="Processes that share a device.  [default: what pays]"
)
@click.option(
    "--ray", metavar="HOST:PORT|auto", help="Run the models on this Ray cluster, once for each GPU."
)
@format_option
def command(
    paths: tuple[str, ...],
    dataset: str,
    split: str | None,
    profile: str | None,
    detector: str | None,
    classes: str | None,
    model: str | None,
    boxes: Path | None,
    device: str | None,
    workers: int | None,
    ray: str | None,
    output_format: str,
) -> None:
    """Detect objects, attributes and relations in images, and store them.

    PATHS are files, folders, globs and URLs such as s3://bucket/folder. Finished files are skipped, so an
    interrupted run resumes.
    """
    from sgplatform.images.finding import LISTED_AHEAD, find_images

    found = find_images(paths, LISTED_AHEAD)
    if not found.files:  # before a store is made or a model loaded
        _mention_unread(found.ignored)
        found.require_files()

    store = current_store(create=True, meanwhile="sgplatform.ingest.pipeline")

    from sgplatform.cli.import_ import print_findings
    from sgplatform.formats import ImportReport
    from sgplatform.ingest import ingest_images

    report = ingest_images(
        store,
        found,
        dataset=dataset,
        split=split,
        profile=profile,
        detector=detector,
        classes=[name.strip() for name in (classes or "").split(",") if name.strip()],
        model=model,
        boxes=boxes,
        device=device,
        workers=workers,
        ray=ray,
        progress=True,
    )
    _mention_unread(found.ignored)
    of_boxes = ImportReport(findings=report.findings)
    print_findings(of_boxes)
    for failure in report.failures:
        say(f"Failed: {failure}")
    print_rows([report.counts()], output_format)
    if report.failures or of_boxes.left_out:
        raise click.exceptions.Exit(1)


def _mention_unread(ignored: Counter[str]) -> None:
    for suffix in _UNREAD_PICTURES:
        if ignored[suffix]:
            say(f"Left out {ignored[suffix]} {suffix} file(s): convert them to JPEG or PNG.")
