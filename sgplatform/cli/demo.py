from pathlib import Path

import click

from sgplatform.cli._shared import current_store, say
from sgplatform.images.samples import sample_photos

DATASET = "demo"
SENTENCE = "a cup of coffee on a table"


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
    from sgplatform.cli import ingest, search, show
    from sgplatform.retrieval.sentences.search import search as matches

    store = current_store(create=True, meanwhile="sgplatform.ingest.pipeline")
    photos = tuple(map(str, sample_photos()))
    say(f"Ingesting {len(photos)} of scikit-image's photos. The first run downloads three models (1.8 GB).")
    context.invoke(ingest.command, paths=photos, dataset=DATASET)

    say(f'\n$ sgp search "{SENTENCE}" --limit 3')
    context.invoke(search.command, text=(SENTENCE,), dataset=DATASET, limit=3)

    best = next(matches(store, SENTENCE, dataset=DATASET), None)
    name = best.name if best else Path(photos[0]).name
    say(f"\n$ sgp show {name}")
    context.invoke(show.command, image=best.image if best else photos[0], dataset=DATASET, output=output)
    say("\nNow try your own: sgp ingest FOLDER")
