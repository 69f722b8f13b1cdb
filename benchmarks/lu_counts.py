"""Checks that Lu et al.'s published predictions give the hits that their own MATLAB evaluator gives.

python benchmarks/lu_counts.py VRD_FOLDER LU_FOLDER

LU_FOLDER is a checkout of Prof-Lu-Cewu/Visual-Relationship-Detection, with `results/` and `data/`.
"""

import sys
import tempfile
from pathlib import Path

import click

from sgplatform.evaluation import evaluate
from sgplatform.formats import read_scenes
from sgplatform.store import open_store

FIGURES = ("R@50", "R@100", "zR@50", "zR@100")
EXPECTED = {
    "predicate": ("predicate_det_result.mat", (3722, 3722, 151, 151)),
    "phrase": ("relationship_det_result.mat", (1257, 1324, 60, 67)),
    "relationship": ("relationship_det_result.mat", (1078, 1143, 56, 63)),
}
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.argument("vrd", type=FOLDER)
@click.argument("lu", type=FOLDER)
@click.option("--images", type=FOLDER, help="Import the test split with its images.")
def main(vrd: Path, lu: Path, images: Path | None) -> None:
    exact = True
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, open_store(folder) as store:
        store.write_all(read_scenes("vrd", vrd / "annotations_train.json", dataset="vrd"))
        store.write_all(read_scenes("vrd", vrd / "annotations_test.json", dataset="vrd", images=images))
        print(f"{'task':14}{'rows':>6}{'zero-shot':>11}  hits at {', '.join(FIGURES)}")
        for task, (file, expected) in EXPECTED.items():
            recall = evaluate(
                store, "vrd", "test", task, predictions=lu / "results" / file, vocabulary=vrd
            ).recall
            hits = tuple(recall.hits[name] for name in FIGURES)
            verdict = "exact" if hits == expected else f"expected {expected}"
            print(f"{task:14}{recall.rows:6}{recall.zero_shot_rows:11}  {hits} {verdict}")
            exact &= hits == expected
    sys.exit(not exact)


if __name__ == "__main__":
    main()
