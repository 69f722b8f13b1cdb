"""Tabulate the prior and the ABS statistics of one label pair."""

from typing import Any

import numpy as np

from sgplatform.names import normalise
from sgplatform.priors.prior import Prior
from sgplatform.priors.statistics import PairStatistics

COLUMNS = ("kind", "name", "count", "share", "walked", "joint", "mean", "variance", "min", "max")


def describe_pair(prior: Prior, subject: str, object: str) -> list[dict[str, Any]]:
    """A row of kind `predicate` for each predicate, likeliest first, then four of kind `arrangement`.

    `share` is of the pair's observed rows, `walked` is `Prior.conditional` and `joint` is `Prior.joint`.
    """
    seen = prior.statistics.get((normalise(subject), normalise(object)), PairStatistics())

    def row(kind: str, name: str, count: int, **values: float) -> dict[str, Any]:
        share = count / seen.count if seen.count else None
        return dict.fromkeys(COLUMNS) | {"kind": kind, "name": name, "count": count, "share": share} | values

    (walked,), (joint,) = prior.conditional([subject], [object]), prior.joint([subject], [object])
    rows = [
        row("predicate", name, seen.predicates[name], walked=walked[index].item(), joint=joint[index].item())
        for index in np.argsort(-walked, kind="stable")
        for name in [prior.predicates[index]]
    ]
    rows += [row("arrangement", "contains", seen.contains), row("arrangement", "inside", seen.inside)]
    for name, factor in (("zoom_out", seen.zoom_out), ("zoom_in", seen.zoom_in)):
        spread = {
            "mean": factor.mean,
            "variance": factor.variance,
            "min": factor.minimum,
            "max": factor.maximum,
        }
        rows.append(row("arrangement", name, factor.count, **(spread if factor.count else {})))
    return rows
