"""Fits the weights of sentence search, on the parts of the datasets that are for choosing settings.

It takes the arguments of `sentence_search.py`, and prints values for `retrieval/sentences/weights.py`.
Each round takes the logits' slopes by finite differences, and minimises a ranking loss on that linear model.
"""

import multiprocessing
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
import torch
from sentence_search import average_precision
from sentence_tasks import Judging, Ranking, task_arguments, tasks

from sgplatform.retrieval.scene_index.syncing import current_index
from sgplatform.retrieval.scope import Scope
from sgplatform.retrieval.sentences.candidates import Candidates
from sgplatform.retrieval.sentences.query import Query
from sgplatform.retrieval.sentences.scoring import Scores
from sgplatform.retrieval.sentences.weights import WEIGHTS, Weights

SHARES = {
    "VRD triples": 8,
    "Flickr8k captions": 16,
    "BLA coordination": 10,
    "BLA sentence to photo": 1,
    "BLA relative clauses": 5,
}
"""Of the loss. Any other task has `OTHER_SHARE`."""
OTHER_SHARE, STEP, STIFFNESS = 1, 0.05, 0.02
FIXED = ("picture", "area", "negation", "strict_position", "insisted_binding")
"""The scale; and what users expect, which VRD's incomplete boxes would train away; and the one that
trades BLA's pairs against finding its photos."""
MOST_QUERIES = {"R@1": 1500, "mAP": 200, "pairs": 330}
RIVALS = {"R@1": 8, "mAP": 150}
"""Each text is fitted on the images that it should find, and on this many that score best at the start."""


class Problem(NamedTuple):
    """Lists of logits, each from one or more searches, in which the true ones should come first."""

    title: str
    metric: str
    searches: list[tuple[Query, Candidates]]
    truths: list[np.ndarray]


PROBLEMS: list[Problem] = []


def problem_of(task: Ranking | Judging) -> Problem:
    index, metric = current_index(task.store), task.metric if isinstance(task, Ranking) else "pairs"
    (group,) = index.groups(index.views(Scope.of(getattr(task, "dataset", "bla"), "choose", None)))
    names = np.array([index.image_name(view) for view in group.views])
    problem = Problem(task.title, metric, [], [])

    def searched(text: str, views: np.ndarray) -> tuple[Query, Candidates]:
        query = Query(text, index.vocabulary)
        return query, Candidates(index, views, query.texts(str(group.model), index.width(views)))

    rows = task.queries if isinstance(task, Ranking) else task.items
    most = MOST_QUERIES[metric] if task.title in SHARES else 50
    for row in (rows[n] for n in np.random.default_rng(0).permutation(len(rows))[:most]):
        if isinstance(task, Judging):
            problem.searches.extend(searched(text, group.views[names == row[0]]) for text in row[1])
            problem.truths.append(np.arange(4) < 2)
            continue
        kept = np.isin(names, list(row[2]))
        truth = kept.copy()
        kept[np.argsort(-Scores(*searched(row[0], group.views)).logits)[: RIVALS[metric]]] = True
        problem.searches.append(searched(row[0], group.views[kept]))
        problem.truths.append(truth[kept])
    return problem


def logits_of(weights: dict[str, float]) -> list[np.ndarray]:
    return [
        np.concatenate([Scores(*search, Weights(**weights)).logits.clip(-300) for search in problem.searches])
        for problem in PROBLEMS
    ]


def figure(problem: Problem, logits: np.ndarray) -> float:
    lists = zip(np.split(logits, np.cumsum([*map(len, problem.truths)])[:-1]), problem.truths, strict=True)
    measure = {
        "mAP": average_precision,
        "R@1": lambda scores, truth: truth[scores.argmax()],
        "pairs": lambda scores, truth: np.mean(scores[truth, None] > scores[~truth]),
    }[problem.metric]
    return 100 * float(np.mean([measure(*one) for one in lists]))


def loss_of(problem: Problem, logits: torch.Tensor) -> torch.Tensor:
    """Each true one against all the false ones of its list."""
    sizes, truth = torch.tensor([*map(len, problem.truths)]), torch.from_numpy(np.concatenate(problem.truths))
    lists = torch.repeat_interleave(sizes)
    rivals = torch.zeros(len(sizes), dtype=logits.dtype).index_add(0, lists[~truth], logits[~truth].exp())
    # The square root keeps labels that no score can explain from deciding the weights.
    losses = (1 + torch.nn.functional.softplus((rivals[lists[truth]] + 1e-30).log() - logits[truth])).sqrt()
    return (losses / torch.bincount(lists[truth])[lists[truth]]).sum() / len(sizes)


def improved(weights: dict[str, float], logits: list[np.ndarray]) -> dict[str, float]:
    names = [name for name in weights if name not in FIXED]
    units = np.array([max(abs(weights[name]), 0.3) for name in names])
    nudged = [weights | {name: weights[name] + STEP * unit} for name, unit in zip(names, units, strict=True)]
    with multiprocessing.get_context("fork").Pool() as pool:
        moved = pool.map(logits_of, nudged)
    slopes = [
        torch.from_numpy((np.array([its[n] for its in moved]) - base).T / STEP)
        for n, base in enumerate(logits)
    ]
    step, sharpness = (
        torch.zeros(size, dtype=torch.float64, requires_grad=True) for size in (len(names), len(logits))
    )
    optimiser = torch.optim.LBFGS([step, sharpness], max_iter=100, line_search_fn="strong_wolfe")

    def total() -> torch.Tensor:
        optimiser.zero_grad()
        loss = STIFFNESS * step.square().sum()
        for problem, base, slope, its in zip(PROBLEMS, logits, slopes, sharpness, strict=True):
            scaled = (torch.from_numpy(base) + slope @ step) * its.sigmoid()
            loss = loss + SHARES.get(problem.title, OTHER_SHARE) * loss_of(problem, scaled)
        loss.backward()
        return loss

    optimiser.step(total)
    changes = step.detach().numpy() * units
    return weights | {
        name: round(weights[name] + change, 2) for name, change in zip(names, changes.tolist(), strict=True)
    }


def fit(weights: dict[str, float], rounds: int) -> None:
    for left in range(rounds, -1, -1):
        logits = logits_of(weights)
        print(
            weights,
            *(f"{one.title} {figure(one, its):.1f};" for one, its in zip(PROBLEMS, logits, strict=True)),
            flush=True,
        )
        weights = improved(weights, logits) if left else weights


if __name__ == "__main__":
    parser = task_arguments(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tasks(options, "choose") as found:
        PROBLEMS += map(problem_of, found)
    fit(asdict(WEIGHTS), options.rounds)
