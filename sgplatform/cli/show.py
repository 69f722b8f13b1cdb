from pathlib import Path

import click

from sgplatform.cli._shared import current_store, format_option, print_rows, say


@click.command()
@click.argument("image")
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="[default: NAME.scene.png, here]"
)
@click.option("--dataset", help="Whose human labels to show, when several datasets have the image.")
@click.option("--only", type=click.Choice(["human", "predicted"]), help="Leave the other kind of label out.")
@click.option("--min-score", type=click.FloatRange(0, 1), default=0.0, help="Leave out what scores less.")
@click.option("--arrows", type=click.IntRange(0), default=20, show_default=True, help="Most relations drawn.")
@click.option(
    "--label", "labels", multiple=True, help="Only these objects and those related to them. Repeatable."
)
@click.option(
    "--size", type=click.IntRange(200, 8000), help="The long side. [default: 1400, more for a crowd]"
)
@format_option
def command(
    image: str,
    output: Path | None,
    dataset: str | None,
    only: str | None,
    min_score: float,
    arrows: int,
    labels: tuple[str, ...],
    size: int | None,
    output_format: str,
) -> None:
    """Draw a stored scene and list its relations.

    IMAGE is a file, a name, or an id or the start of one.
    """
    from sgplatform.drawing import draw_scene, save_picture
    from sgplatform.drawing.canvas import picture_of
    from sgplatform.drawing.scene import around_labels, drawing_size, visible
    from sgplatform.scene import layers

    store = current_store()
    scene = store.scene(image, dataset)
    if only:
        scene = layers.human_layer(scene) if only == "human" else layers.predicted_layer(scene)
    scene = visible(scene, min_score)
    scene = around_labels(scene, labels) if labels else scene
    size = size or drawing_size(scene)
    output = output or Path(f"{Path(scene.image.name).stem}.scene.png")
    store.refuse_to_overwrite(output)
    picture = picture_of(scene.image, size)
    save_picture(draw_scene(scene, picture, most_relations=arrows, long_side=size), output)
    rows = [
        {"subject": subject, "predicate": predicate, "object": target, "score": score, "source": source}
        for (subject, predicate, target), score, source in zip(
            scene.triples(), scene.relations.scores.tolist(), scene.relations.sources, strict=True
        )
    ]
    print_rows(sorted(rows, key=lambda row: -row["score"]), output_format)
    say(f"Drew {output}" + ("" if picture else " on grey: no file with this image's pixels was found"))
