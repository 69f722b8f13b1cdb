"""`sgplatform.search` beside SigLIP 2 on the whole picture: accuracy and, with --scenes, speed and disk.

python benchmarks/sentence_search.py DATA FOLDER --vrd-images DIR --aug-images DIR --flickr DIR --bla DIR \\
    [--scenes 200000]

Both sides have the same picture vectors and text encoder. A tie counts as half right. The first run ingests
the images, which takes most of an hour on two cores. `sentence_tasks.py` describes the searches, and
`sentence_scale.py` the large stores.
"""

import numpy as np
import sentence_scale
from sentence_tasks import PARTS, Judging, Ranking, task_arguments, tasks

from sgplatform import search
from sgplatform.text.siglip import SIGLIP, siglip_text


def average_precision(scores: np.ndarray, truth: np.ndarray) -> float:
    """Of one search. Images that tie share the rank of the last of them."""
    at_least = scores[None] >= scores[truth, None]
    return float(np.mean(at_least[:, truth].sum(axis=1) / at_least.sum(axis=1)))


def ranked(task: Ranking, part: str) -> tuple[int, float, float]:
    scenes = list(task.store.scenes(task.dataset, part))
    names = [scene.image.name for scene in scenes]
    pictures = np.array([scene.vectors.unit[0] for scene in scenes if scene.vectors])
    results = []
    for text, prompt, relevant in task.queries:
        matches = search(
            task.store, text, dataset=task.dataset, split=part, limit=1 if task.metric == "R@1" else None
        )
        ours, truth = {match.name: match.score for match in matches}, np.isin(names, list(relevant))
        both = (
            pictures @ siglip_text(SIGLIP).encode([prompt])[0],
            np.array([ours.get(name, 0) for name in names]),
        )
        results.append(
            [truth[its.argmax()] if task.metric == "R@1" else average_precision(its, truth) for its in both]
        )
    return len(results), *np.mean(results, axis=0)


def judged(task: Judging) -> tuple[int, float, float]:
    results = []
    for name, texts in task.items:
        scene = task.store.scene(name, "bla")
        assert scene.vectors
        ours = [next(search(task.store, text, images=[scene.id], limit=None)).score for text in texts]
        both = siglip_text(SIGLIP).encode(texts) @ scene.vectors.unit[0], np.array(ours)
        results.append([np.mean(np.sign(its[:2, None] - its[2:]) / 2 + 0.5) for its in both])
    return len(results), *np.mean(results, axis=0)


def main() -> None:
    parser = task_arguments(__doc__)
    parser.add_argument("--part", choices=PARTS, default="report")
    parser.add_argument("--scenes", type=int, help="also time stores of this size")
    parser.add_argument(
        "--engines", nargs="+", choices=sentence_scale.ENGINES, default=sentence_scale.ENGINES
    )
    options = parser.parse_args()
    with tasks(options, options.part) as found:
        print(f"{'':34}{'searches':>9}{'SigLIP 2':>9}{'ours':>7}{'ratio':>7}")
        for task in found:
            size, theirs, ours = judged(task) if isinstance(task, Judging) else ranked(task, options.part)
            title = f"{task.title}, {getattr(task, 'metric', 'pairs')}"
            print(f"{title:34}{size:9}{100 * theirs:9.1f}{100 * ours:7.1f}{ours / theirs:7.2f}", flush=True)
    for engine in options.engines if options.scenes else ():
        sentence_scale.report(options.folder, engine, options.scenes)


if __name__ == "__main__":
    main()
