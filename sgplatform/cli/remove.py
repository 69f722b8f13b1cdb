import click

from sgplatform.cli._shared import current_store, say


@click.command()
@click.argument("images", nargs=-1)
@click.option("--dataset", help="Remove from this dataset only. Without IMAGES, remove all of it.")
@click.option("--split", help="With --dataset: only this split.")
@click.option(
    "--predictions",
    is_flag=True,
    help="Remove only predictions and vectors, and keep images and human labels.",
)
@click.option("-y", "--yes", is_flag=True, help="Do not ask before removing a whole dataset or split.")
def command(
    images: tuple[str, ...], dataset: str | None, split: str | None, predictions: bool, yes: bool
) -> None:
    """Remove images or a dataset from the store. Your files are never touched; uploads go with their scene.

    Each of IMAGES is a file, a name, or an id or the start of one.
    """
    if not images and dataset is None:
        raise click.UsageError("Give IMAGES or --dataset.")
    store = current_store()
    if not (images or predictions or yes):
        count = len(store.listed_ids(dataset, split))
        click.confirm(f"Remove {count} images of {dataset} with their labels?", abort=True, err=True)
    settings = {"images": images, "dataset": dataset, "split": split, "predictions": predictions}
    with store.catalog.run("remove", settings) as run:
        removed = store.remove(images or None, dataset=dataset, split=split, predictions_only=predictions)
        run.results["images"] = removed
    say(f"Removed {'the predictions of ' if predictions else ''}{removed} image{'s' * (removed != 1)}.")
