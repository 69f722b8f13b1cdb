"""Speed, completeness and disk of sentence search in a large store, for `sentence_search.py --scenes`.

The store is generated from the real photos that it has ingested. Each scene is one of those, with its boxes
moved a little, a tenth of its objects gone and its scores shaken. Its vectors are blended with another
photo's, and noise is added, so that no two scenes are alike.
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from search_stores import ENGINES as ENGINES
from search_stores import filled_store

from sgplatform import ImageInfo, ImageVectors, SceneGraph, Store, open_store
from sgplatform.retrieval.scene_index.syncing import FOLDER, current_index
from sgplatform.retrieval.sentences.search import SentenceSearch
from sgplatform.text.siglip import SIGLIP, siglip_text

TEXTS = """man holding umbrella; kid eating pizza; photos of trains; sunset at the beach; a woman in a red
dress; a forklift; a cup left of a laptop; two dogs; a street but no cars; a person riding a bike without a
helmet; a brown dog running on grass; three people sitting at a table; a horse ridden by a girl; a cat on a
sofa; a bus next to a building; a man who wears a tie holds a phone; a red or yellow car; snow; a kitchen with
no people; a boy jumping into a pool; an airplane in the sky; a woman wearing sunglasses and a hat; a bench
under a tree; a skateboarder doing a trick; a bottle on a table; at least five people; a dog catching a
frisbee; ein Hund am Strand; a child in a blue shirt playing with a ball; a clock on a tower; a boat on a
lake; someone holding something; a man and a woman standing on a street; a motorcycle parked by a wall; a
laptop and a keyboard on a desk; a giraffe; a tennis player in a white skirt; a truck larger than a car;
people waiting for a train; a black dog and a white dog playing in the snow"""
_DISK_SAMPLE = 3000


def generated_scenes(real: list[SceneGraph], numbers: range, *, vectors: bool = True) -> Iterator[SceneGraph]:
    noise = np.random.default_rng(0).standard_normal((10_000, 768), np.float32) / 768**0.5
    for number in numbers:
        rng = np.random.default_rng(number)
        scene, other = (real[row] for row in rng.integers(len(real), size=2))
        assert scene.vectors and other.vectors
        own, shift = scene.vectors.unit, rng.uniform(0, 9, 2).round(1)[[0, 1, 0, 1]]
        blend = (
            own
            + rng.uniform(0.1, 0.6) * other.vectors.unit[0]
            + 0.2 * noise[rng.integers(10_000, size=len(own))]
        )
        scores = (scene.objects.scores ** rng.uniform(0.5, 2, len(scene.objects))).round(4)
        yield replace(
            scene,
            image=ImageInfo(f"{number}.jpg", scene.image.width, scene.image.height, rng.bytes(16).hex()),
            objects=scene.objects.replace(boxes=scene.objects.boxes + shift, scores=scores),
            vectors=ImageVectors.of(SIGLIP, blend, scene.vectors.boxes + shift) if vectors else None,
            dataset="generated",
            split=None,
        ).keep_objects(rng.random(len(scores)) > 0.1)


def size_of(folder: Path) -> int:
    """Without the engines' logs, which are pruned in time."""
    files = (file for file in folder.rglob("*") if file.is_file())
    return sum(
        file.stat().st_size for file in files if "transactions" not in file.parts and file.suffix != ".wal"
    )


def added_disk(real: list[SceneGraph], folder: Path, engine: str) -> tuple[float, float]:
    """Bytes an image, in the database and in the index."""
    sizes = []
    for vectors in (False, True):
        home = folder / f"{engine}-disk-{vectors}"
        with filled_store(
            home, engine, _DISK_SAMPLE, partial(generated_scenes, real, vectors=vectors)
        ) as store:
            current_index(store)
            index, is_inside = size_of(store.folder / FOLDER), store.folder.is_relative_to(home.resolve())
        while (home / "runtime").exists():  # the embedded engine writes its pages out as it stops
            time.sleep(0.5)
        sizes.append(size_of(home) - index * is_inside)
    return (sizes[1] - sizes[0]) / _DISK_SAMPLE, index / _DISK_SAMPLE


def time_searches(store: Store, *, checks: bool) -> None:
    """Each text is asked once, so only words that it shares with an earlier one are not encoded anew."""
    texts = [" ".join(text.split()) for text in TEXTS.split(";")]
    index, encoder = current_index(store), siglip_text(SIGLIP)
    views, ours, theirs, found = np.flatnonzero(index.current), [], [], []
    for text in ["a person on a street", *texts]:
        started = time.perf_counter()
        search = SentenceSearch(store, text, dataset=None, split=None)
        best = {match.image for match in search.matches(20)}
        ours.append(time.perf_counter() - started)
        started = time.perf_counter()
        np.argpartition(-index.picture_cosines(views, encoder.encode([f"{text}."]))[:, 0], 20)
        theirs.append(time.perf_counter() - started)
        found.append(best)
    shares: list[float] = []
    for text, best in zip(texts, found[1:] if checks else (), strict=checks):
        every = SentenceSearch(store, text, dataset=None, split=None).matches(20, exhaustive=True)
        shares.append(len(best & {match.image for match in every}) / 20)
    for title, times in (("search", ours), ("SigLIP 2 alone, scanning the same vectors", theirs)):
        median, p95 = 1000 * np.percentile(times[1:], [50, 95])
        print(f"  {title}: median {median:.0f} ms, p95 {p95:.0f} ms")
    if shares:
        print(f"  of an exhaustive search's top 20: {np.mean(shares):.1%}, at worst {min(shares):.0%}")
    processes = []
    for text in texts[:5]:
        started = time.perf_counter()
        command = [str(Path(sys.executable).with_name("sgp")), "--store", store.location, "search", text]
        subprocess.run(command, check=True, capture_output=True)
        processes.append(time.perf_counter() - started)
    print(f"  a whole `sgp search`: median {np.median(processes):.2f} s")


def report(folder: Path, engine: str, scenes: int) -> None:
    with open_store(folder / "photos") as photos:
        real = [scene for scene in photos.scenes() if scene.vectors]
    print(f"{engine}, {scenes:,} scenes from {len(real):,} photos", flush=True)
    database, index = added_disk(real, folder, engine)
    print(
        f"  disk an image: {database / 1000:.1f} kB more in the database, {index / 1000:.1f} kB of index",
        flush=True,
    )
    with filled_store(
        folder / f"{engine}-{scenes}", engine, scenes, partial(generated_scenes, real)
    ) as store:
        started = time.perf_counter()
        current_index(store)
        print(f"  bringing the index up to date: {time.perf_counter() - started:.0f} s", flush=True)
        time_searches(store, checks=engine == ENGINES[0])  # the index is the same on both
