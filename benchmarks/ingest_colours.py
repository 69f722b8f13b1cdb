"""How often the attribute head's top colour is one that Visual Genome's annotators gave, on their boxes.

python benchmarks/ingest_colours.py DATA/vg [--model NAME] [--other-detector]

An object that gets no colour, as a person never does, counts as wrong.
"""

import argparse
from collections import Counter
from pathlib import Path

from sgplatform.formats import ImportReport, read_scenes
from sgplatform.ingest import Pipeline, Profile
from sgplatform.models.attributes.head import AttributeSettings

BASIC = {"white", "black", "gray", "brown", "red", "orange", "yellow", "green", "blue", "purple", "pink"}
OTHER = {"tan", "beige", "cream", "silver", "gold", "maroon", "teal", "turquoise", "navy", "blond", "blonde"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="")
    parser.add_argument("--other-detector", action="store_true", help="features from the smaller, extra pass")
    options = parser.parse_args()
    profile = Profile(attributes=AttributeSettings(model=options.model, min_score=0))
    pipeline = Pipeline(profile, detector=(lambda _: None) if options.other_detector else None)
    annotations, images = options.folder / "scene_graphs.json", options.folder / "images"
    answers: list[tuple[set[str], str | None, float]] = []
    for truth in read_scenes("vg", annotations, images=images, report=ImportReport()):
        guessed = pipeline.scene(truth.image.paths[0], truth.objects).attributes
        for row in range(len(truth.objects)):
            given = truth.attributes[truth.attributes.owners == row].names
            its = guessed[guessed.owners == row]
            colours = [
                (score, name) for score, name in zip(its.scores, its.names, strict=True) if name in BASIC
            ]
            score, top = max(colours, default=(0, None))
            answers.append(({name.replace("grey", "gray") for name in given}, top, score))

    commonest = Counter(name for given, _, _ in answers for name in given & BASIC).most_common(1)[0][0]
    print(f"{'Objects':<44}{'count':>6}{'right, %':>10}{f'always {commonest}':>14}")
    for title, names, least in (
        ("with one of the 11 basic colours", BASIC, 0.0),
        ("with any colour, such as tan or silver", BASIC | OTHER, 0.0),
        ("with a basic colour, not taken for a person", BASIC, 1e-9),
        ("with a basic colour, where ingest stores one", BASIC, AttributeSettings.min_score),
    ):
        rows = [
            (top in given, commonest in given)
            for given, top, score in answers
            if given & names and score >= least
        ]
        right, baseline = (100 * sum(column) / len(rows) for column in zip(*rows, strict=True))
        print(f"{title:<44}{len(rows):>6}{right:>10.1f}{baseline:>14.1f}")


if __name__ == "__main__":
    main()
