import click

from sgplatform.cli._shared import current_store, say


@click.command()
@click.argument("split")
@click.argument("images", nargs=-1)
@click.option("--dataset", required=True)
@click.option("-y", "--yes", is_flag=True, help="Do not ask before moving a whole dataset.")
def command(split: str, images: tuple[str, ...], dataset: str, yes: bool) -> None:
    """Move IMAGES, or the whole dataset, to SPLIT. The statistics follow.

    Each of IMAGES is a file, a name, or an id or the start of one.
    """
    from sgplatform.text.embeddings import embed_labels

    store = current_store()
    settings: dict[str, object] = {"split": split, "images": images, "dataset": dataset}
    if not images:
        settings["before"] = sizes = {
            row["split"] or "no split": row["images"] for row in store.stats(dataset)
        }
        now = ", ".join(f"{count:,} in {name}" for name, count in sizes.items())
        if not yes:
            click.confirm(f"Move all images of {dataset} ({now}) to {split}?", abort=True, err=True)
    with store.catalog.run("split", settings) as run:
        run.results["images"] = moved = store.set_split(split, images or None, dataset=dataset)
    store.link_categories(embed_labels)
    say(f"Moved {moved} image{'s' * (moved != 1)}.")
