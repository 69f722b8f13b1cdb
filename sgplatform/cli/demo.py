from pathlib import Path

import click

from sgplatform.cli._shared import current_store, say
from sgplatform.images.samples import sample_photos

DATASET = "demo"


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="demo.scene.png",
    show_default=True,
    help="The drawing.",
)
@click.pass_context
def command(context: click.Context, output: Path) -> None:
    """Ingest a few real photos into the dataset "demo", search them, and draw the best match."""
    from sgplatform.cli import find, ingest, show
    from sgplatform.retrieval.search import find as search

    store = current_store(create=True, meanwhile="sgplatform.ingest.pipeline")
    photos = tuple(map(str, sample_photos()))
    say(f"Ingesting {len(photos)} of scikit-image's photos. The first run downloads two models (260 MB).")
    context.invoke(ingest.command, paths=photos, dataset=DATASET)

    pattern = "cup on *"
    say(f'\n$ sgp find "{pattern}"')
    context.invoke(find.command, pattern=(pattern,), dataset=DATASET)

    best = next(search(store, pattern, dataset=DATASET), None)
    name = best.name if best else Path(photos[0]).name
    say(f"\n$ sgp show {name}")
    context.invoke(show.command, image=best.image if best else photos[0], dataset=DATASET, output=output)
    say("\nNow try your own: sgp ingest FOLDER")
