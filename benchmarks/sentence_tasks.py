"""The searches that `sentence_search.py` scores and `sentence_weights.py` fits to, and their stores.

Each dataset has a part to choose settings on and a part to report: VRD's `fit` and `score`, the first 100 of
AUG's train images and its test images, and the even and odd places of Flickr8k's and BLA's sorted names.
"""

import argparse
import csv
import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

from sgplatform import SceneGraph, Store, ingest_images, open_store, read_scenes
from sgplatform.text.word_forms import is_plural

PARTS = ("choose", "report")
_LEAST_IMAGES, _MOST_QUERIES = 3, 150
_NUMBERS = {2: "two", 3: "three", 4: "four", 5: "five"}
_BLA = {
    "BLA coordination": "coordination_captions.json",
    "BLA relative clauses": "relative_clause_captions.json",
    "BLA active and passive": "active_passive_captions.json",
}


@dataclass
class Ranking:
    """Texts, each with the prompt that SigLIP alone gets and the names of the images that it should find."""

    title: str
    metric: str
    store: Store
    dataset: str
    queries: list[tuple[str, str, set[str]]]


@dataclass
class Judging:
    """Images, each with two true sentences and then two false ones."""

    title: str
    store: Store
    items: list[tuple[str, list[str]]]


def task_arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="folder with vrd/ and aug/")
    parser.add_argument("folder", type=Path, help="where the stores are kept between runs")
    parser.add_argument("--vrd-images", type=Path)
    parser.add_argument("--aug-images", type=Path)
    parser.add_argument("--flickr", type=Path, help="folder with Images/ and captions.txt")
    parser.add_argument("--bla", type=Path, help="folder with images/ and annotations/")
    return parser


@contextmanager
def tasks(options: argparse.Namespace, part: str) -> Iterator[list[Ranking | Judging]]:
    """The images are ingested with the bundled profiles, as the split `part`. No human label is stored."""
    found: list[Ranking | Judging] = []
    with ExitStack() as stack:
        photos = stack.enter_context(open_store(options.folder / "photos"))
        if options.vrd_images:
            truths = _vrd(options.data / "vrd", options.vrd_images, part)
            ingest_images(photos, [scene.image.uri for scene in truths], dataset="vrd", split=part)
            found.append(Ranking("VRD triples", "mAP", photos, "vrd", _triples(truths)))
            found += _structured("VRD", photos, "vrd", truths, "a photo of")
        if options.aug_images:
            aerial = stack.enter_context(open_store(options.folder / "aerial"))
            truths = _aug(options.data / "aug" / "AUG.h5", options.aug_images, part)
            files = [scene.image.uri for scene in truths]
            ingest_images(aerial, files, dataset="aug", split=part, profile="aerial")
            found += _structured("AUG", aerial, "aug", truths, "an aerial photo of")
        if options.flickr:
            names = _half(photos, options.flickr / "Images", "flickr", part)
            with (options.flickr / "captions.txt").open() as file:
                captions = [(text, text.lower(), {name}) for name, text in csv.reader(file) if name in names]
            found.append(Ranking("Flickr8k captions", "R@1", photos, "flickr", captions))
        if options.bla:
            names = _half(photos, options.bla / "images", "bla", part)
            for title, annotations in _BLA.items():
                items = [
                    (name, [group[key] for key in ("True1", "True2", "False1", "False2")])
                    for row in json.loads((options.bla / "annotations" / annotations).read_text())
                    if (name := f"{row['image_id']}.jpg") in names
                    for group in row["caption_group"]
                ]
                found.append(Judging(title, photos, items))
                if (
                    title == "BLA coordination"
                ):  # or binding could win its pairs at the cost of finding photos
                    true = [(texts[0], texts[0], {name}) for name, texts in items]
                    found.append(Ranking("BLA sentence to photo", "R@1", photos, "bla", true))
        yield found


def _half(store: Store, folder: Path, dataset: str, part: str) -> set[str]:
    files = sorted(folder.glob("*.jpg"))[PARTS.index(part) :: 2]
    ingest_images(store, files, dataset=dataset, split=part)
    return {file.name for file in files}


def _vrd(folder: Path, images: Path, part: str) -> list[SceneGraph]:
    names = json.loads((folder / "pixel_split.json").read_text())["fit" if part == "choose" else "score"]
    every = read_scenes("vrd", folder / "annotations_test.json", images=images)
    return [scene for scene in every if scene.image.name in names and scene.image.uri]


def _aug(file: Path, images: Path, part: str) -> list[SceneGraph]:
    every = read_scenes("vg-h5", file, label_map="aug", images=images)
    return [scene for scene in every if scene.split == ("train" if part == "choose" else "test")][:100]


def _name(scene: SceneGraph) -> str:
    return Path(str(scene.image.uri)).name


def _triples(truths: list[SceneGraph]) -> list[tuple[str, str, set[str]]]:
    images = defaultdict(set)
    for scene in truths:
        for triple in scene.triples():
            images[triple].add(_name(scene))
    return [
        (f"{subject} {predicate} {target}", f"a photo of a {subject} {predicate} a {target}.", names)
        for (subject, predicate, target), names in sorted(images.items())
        if len(names) >= _LEAST_IMAGES
    ]


def _structured(
    title: str, store: Store, dataset: str, truths: list[SceneGraph], prompt: str
) -> Iterator[Ranking]:
    """Counts, negations and positions that the human boxes make true of three or more images."""
    counts, having, lefts = defaultdict(set), defaultdict(set), defaultdict(set)
    for scene in truths:
        labels = ["person" if label in ("man", "woman") else label for label in scene.objects.labels]
        for label, number in Counter(labels).items():
            having[label].add(_name(scene))
            if number in _NUMBERS and not is_plural(label):
                counts[f"{_NUMBERS[number]} {_plural(label)}"].add(_name(scene))
        for (a, first), (b, second) in permutations(
            zip(labels, scene.objects.boxes.tolist(), strict=True), 2
        ):
            if a != b and first[2] <= second[0]:
                lefts[a, b].add(_name(scene))
    # B comes with A in a quarter of its images or more, or else the negation would say next to nothing.
    without = {
        f"{_a(a)} but no {b}": having[a] - having[b]
        for a, b in permutations(having, 2)
        if len(having[a] & having[b]) >= max(_LEAST_IMAGES, len(having[a]) / 4)
    }
    left_of = {f"{_a(a)} to the left of {_a(b)}": names for (a, b), names in lefts.items()}
    for kind, texts in (("counts", counts), ("A but no B", without), ("A left of B", left_of)):
        queries = [
            (text, f"{prompt} {text}.", its)
            for text, its in sorted(texts.items())
            if len(its) >= _LEAST_IMAGES
        ]
        sample = random.Random(0).sample(queries, min(len(queries), _MOST_QUERIES))
        yield Ranking(f"{title} {kind}", "mAP", store, dataset, sample)


def _a(label: str) -> str:
    return label if is_plural(label) else f"{'an' if label[0] in 'aeiou' else 'a'} {label}"


def _plural(label: str) -> str:
    return (
        "people" if label == "person" else label + ("es" if label.endswith(("s", "x", "ch", "sh")) else "s")
    )
