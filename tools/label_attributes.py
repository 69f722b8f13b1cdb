"""Store SigLIP 2's judgements of a dataset's annotated boxes as predictions, for `sgp train attributes`."""

from pathlib import Path

import click

from sgplatform.models.attributes.teacher import DEFAULT_TEACHER, Teacher
from sgplatform.progress import progress_bar
from sgplatform.scene.layers import human_layer
from sgplatform.store import open_store


@click.command(help=f"{__doc__} They replace other predictions on those images.")
@click.option("--store", "location", envvar="SGP_STORE")
@click.option("--dataset", required=True)
@click.option("--split")
@click.option("--teacher", "model", default=DEFAULT_TEACHER, show_default=True)
@click.option("--questions", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(location: str | None, dataset: str, split: str | None, model: str, questions: Path | None) -> None:
    teacher = Teacher(model, questions)
    with open_store(location, create=False) as store:
        scenes = [human_layer(scene) for scene in store.scenes(dataset, split) if scene.image.paths]
        judged = []
        with progress_bar("Judging", len(scenes), "images", show=True) as advance:
            for scene in scenes:
                judged.append(teacher.judge(scene))
                advance(1)
        store.write_all(judged)
    click.echo(f"Stored {sum(len(scene.attributes) for scene in judged):,} attributes from {teacher.source}.")


if __name__ == "__main__":
    main()
