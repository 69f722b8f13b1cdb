"""`sgp eval`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sgplatform.cli._shared import current_store, format_option, print_json, print_rows, say
from sgplatform.evaluation.tasks import MOTIFS_TASKS, TASKS

if TYPE_CHECKING:
    from sgplatform.evaluation.splits import Evaluation

_POSITIVE: click.ParamType = click.IntRange(1)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_BOXES_FROM = {
    "labels": "",
    "file": " (from the file)",
    "store": " (stored by an earlier ingest or import, without corrections)",
    "detected now": " (detected now)",
    "classified now": " (classified now)",
}


def _limits(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[int]:
    return [_POSITIVE(part, parameter, context) for value in values for part in value.split(",")]


@click.command()
@click.option("--dataset", required=True, help="The dataset whose human labels are the truth.")
@click.option("--split", default="test", show_default=True)
@click.option(
    "--task",
    type=click.Choice([*TASKS, "detection"], case_sensitive=False),
    default="predcls",
    show_default=True,
    help="The first three follow the VRD protocol, the next three Motifs; detection gives mAP.",
)
@click.option("--model", help="A model's name or folder, or counts, or prior. [default: the store's default]")
@click.option("--predictions", type=_FILE, help="Score this JSON Lines or .mat file, and run no model.")
@click.option("--stored", is_flag=True, help="Score the predictions in the store, and run no model.")
@click.option("--boxes", type=_FILE, help="Run the model on these detections: JSON Lines, COCO or .mat.")
@click.option("--detector", help="Run the model on this detector's boxes; see `sgp ingest --help`.")
@click.option(
    "--profile", metavar="NAME|FILE", help="Use this profile's detector, tiling and relation model."
)
@click.option("--classes", metavar="A,B,…", help="What a zero-shot detector looks for.")
@click.option(
    "--classifier",
    help="For sgcls: a classifier or a dense detector. [default: the dataset's latest classifier]",
)
@click.option(
    "--vocabulary",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="For a .mat file: the folder of VRD's objects.json and predicates.json.",
)
@click.option(
    "--at",
    multiple=True,
    metavar="K[,K…]",
    callback=_limits,
    help="Each K of R@K. [default: 50,100; for Motifs 20,50,100]",
)
@click.option(
    "--k",
    type=_POSITIVE,
    default=1,
    show_default=True,
    help="VRD tasks: the predicates that a pair may have. Motifs tasks: one more K of R@K.",
)
@click.option("--per-predicate", is_flag=True, help="Give the recall of each predicate.")
@click.option("--allow-seen", is_flag=True, help="Score a model even on images that it was trained on.")
@click.option("--device", help="cpu, cuda, cuda:N or mps. [default: CUDA when present]")
@format_option
def command(k: int, at: list[int], per_predicate: bool, output_format: str, **options: Any) -> None:
    """Score a model or a file of predictions, beside the counts-only baseline."""
    from sgplatform.evaluation.metrics import Protocol
    from sgplatform.evaluation.splits import evaluate

    options["classes"] = options["classes"].split(",") if options["classes"] else ()
    if options["task"] == "detection":
        _score_detector(output_format, options)
        return
    if options["task"] in MOTIFS_TASKS and k > 1:
        at, k = [*(at or Protocol(options["task"]).at), k], 1
    result = evaluate(current_store(), at=at, k=k, progress=sys.stderr.isatty(), **options)
    _describe(result)
    if output_format == "json":
        print_json(result.as_dict(per_predicate=per_predicate))
        return
    rows = result.recall.per_predicate
    if not per_predicate:
        counts = result.baseline.figures if result.baseline else {}
        figures = result.recall.figures.items()
        rows = [
            {"metric": name, "percent": value, "counts only": counts.get(name)} for name, value in figures
        ]
    rounded = (
        {key: round(cell, 2) if isinstance(cell, float) else cell for key, cell in row.items()}
        for row in rows
    )
    print_rows(rounded, output_format)


def _score_detector(output_format: str, options: dict[str, Any]) -> None:
    from sgplatform.evaluation.detection import evaluate_detector

    del options["task"]
    for name in ("model", "predictions", "stored", "boxes", "classifier", "vocabulary"):
        if options.pop(name):
            raise click.UsageError(
                f"the task detection scores --detector or --profile, and takes no --{name}"
            )
    result = evaluate_detector(current_store(), progress=sys.stderr.isatty(), **options)
    if output_format == "json":
        print_json(result)
    else:
        print_rows([result], output_format)


def _describe(result: "Evaluation") -> None:
    protocol, recall = result.protocol, result.recall
    task = f"{protocol.task} at k={protocol.k}" if protocol.pooled else protocol.task
    boxes = f"{result.boxes or 'none'}{_BOXES_FROM[result.boxes_from]}"
    say(
        f"{result.model} on {result.dataset} {result.split}, {task}, boxes: {boxes}. "
        f"{recall.rows:,} relations ({recall.zero_shot_rows:,} zero-shot) in {recall.images:,} images."
    )
    if result.unanswered:
        say(f"{result.unanswered:,} images have no predictions, and count as misses.")
    if result.partly_labelled:
        say(f"{result.partly_labelled:,} images were only corrected, so their labels favour that model.")
    if result.trained_on:
        say(f"The model was trained on {result.trained_on:,} of these images.")
    if result.baseline is None:
        say("There are no training labels besides these, so there is no baseline and no zero-shot recall.")
