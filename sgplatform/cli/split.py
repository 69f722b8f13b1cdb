import click

from sgplatform.cli._shared import current_store, say


@click.command()
@click.argument("split")
@click.argument("images", nargs=-1)
@click.option("--dataset", required=True)
def command(split: str, images: tuple[str, ...], dataset: str) -> None:
    """Move IMAGES, or the whole dataset, to SPLIT. The statistics follow."""
    moved = current_store().set_split(split, images or None, dataset=dataset)
    say(f"Moved {moved} image{'s' * (moved != 1)}.")
