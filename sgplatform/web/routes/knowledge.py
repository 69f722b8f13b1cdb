"""What the store knows as a whole: distributions, priors, runs and models."""

import tempfile
import threading
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from sgplatform.names import normalise
from sgplatform.retrieval.library import run_query
from sgplatform.retrieval.stored_names import Role
from sgplatform.web.completion import stored_names
from sgplatform.web.routes.shared import OpenStore

router = APIRouter(tags=["knowledge"])

Limit = Annotated[int, Query(ge=1, le=1000)]
_COUNTING_QUERIES = {
    "object": ("labels", "label", "things"),
    "predicate": ("predicates", "predicate", "relations"),
    "attribute": ("attributes", "attribute", "things"),
}
"""For each role: the named query, and its columns of names and counts."""
_ALL_ROWS = 1_000_000
_PLOTTING = threading.Lock()


class Count(BaseModel):
    name: str
    count: int


class Overview(BaseModel):
    engine: str
    location: str
    datasets: list[Count] = Field(description="With their numbers of images.")


class SplitSize(BaseModel):
    dataset: str
    split: str | None
    images: int
    objects: int
    relations: int
    attributes: int
    human_rows: int
    with_file: int
    with_predictions: int


class Pair(BaseModel):
    dataset: str
    subject: str
    object: str

    def labels(self) -> tuple[str, str]:
        return normalise(self.subject), normalise(self.object)


class CountedPair(Pair):
    count: int


class Walked(BaseModel):
    name: str
    walked: float = Field(description="Pr(predicate | subject, object) after the random walk.")


class Run(BaseModel):
    id: int
    kind: str
    status: str
    started: datetime = Field(description="UTC.")
    seconds: float | None
    model: str | None
    failed: int
    error: str | None
    settings: dict[str, Any]
    results: dict[str, Any]


class Failure(BaseModel):
    path: str
    cause: str


class Model(BaseModel):
    model: str
    kind: str
    default: bool
    architecture: str | None
    data: str | None
    metrics: dict[str, Any] = Field(description="On the model's own validation scenes.")
    created: datetime | None


@router.get("/store", response_model=Overview)
def overview(store: OpenStore) -> Any:
    datasets = [Count(name=name, count=count) for name, count in store.dataset_sizes().items()]
    return {"engine": store.engine, "location": store.location, "datasets": datasets}


@router.get("/stats", response_model=list[SplitSize])
def stats(store: OpenStore, dataset: str | None = None) -> Any:
    """What each dataset and split holds."""
    return store.stats(dataset)


@router.get("/distributions/{role}")
def distribution(
    store: OpenStore,
    role: Role,
    dataset: str | None = None,
    source: Literal["human", "predicted"] | None = None,
    limit: Limit = 30,
) -> list[Count]:
    """The commonest names. Without a filter these are the store's running counts, which answer at once.

    In them, what both a person and a model have marked counts twice.
    """
    if not (dataset or source):
        return [Count(name=name, count=count) for name, count in stored_names(store, role, "", limit)]
    query, names, numbers = _COUNTING_QUERIES[role]
    counts: Counter[str] = Counter()
    for row in run_query(store, query, {"dataset": dataset, "source": source, "limit": _ALL_ROWS}):
        counts[row[names]] += row[numbers]
    return [Count(name=name, count=count) for name, count in counts.most_common(limit)]


@router.get("/pairs", response_model=list[CountedPair])
def pairs(store: OpenStore, dataset: str | None = None, limit: Limit = 30) -> Any:
    """The category pairs with the most human relations outside held-out splits."""
    rows = store.cypher(
        """MATCH (p:CategoryPair:Sgp) WHERE $dataset IS NULL OR p.dataset = $dataset
        RETURN p.dataset AS dataset, p.subject AS subject, p.object AS object, p.count AS count
        ORDER BY count DESC, subject, object LIMIT $limit""",
        {"dataset": dataset and normalise(dataset), "limit": limit},
    )
    return list(rows)


@router.get("/prior/observed")
def observed_prior(store: OpenStore, pair: Annotated[Pair, Query()]) -> list[Count]:
    """The predicates that people have given a pair of labels."""
    seen = store.statistics(pair.dataset, [pair.labels()]).get(pair.labels())
    return [Count(name=name, count=count) for name, count in seen.predicates.most_common()] if seen else []


@router.get("/prior/walked", response_model=list[Walked])
def walked_prior(store: OpenStore, pair: Annotated[Pair, Query()]) -> Any:
    """The prior of any pair of labels, also one never seen, likeliest first. It needs the text encoder."""
    from sgplatform.priors.describe import describe_pair
    from sgplatform.retrieval.stored_prior import load_prior

    rows = describe_pair(load_prior(store, pair.dataset), *pair.labels())
    return [row for row in rows if row["kind"] == "predicate"]


@router.get("/prior/plot", response_class=Response, responses={200: {"content": {"image/png": {}}}})
def abs_plot(store: OpenStore, pair: Annotated[Pair, Query()]) -> Response:
    """The arrangements of a pair's boxes, and the distributions of their two scaling factors."""
    from sgplatform.priors.plot import plot_pair

    with _PLOTTING, tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "plot.png")
        plot_pair(store.statistics(pair.dataset, [pair.labels()]), *pair.labels(), file)
        return Response(file.read_bytes(), media_type="image/png")


@router.get("/runs", response_model=list[Run])
def runs(store: OpenStore, limit: Limit = 30) -> Any:
    """The latest first."""
    return store.catalog.runs(limit)


@router.get("/runs/{run}/failures", response_model=list[Failure])
def failures(store: OpenStore, run: Annotated[int, Field(ge=0, lt=2**31)]) -> Any:
    return store.catalog.failures(run)


@router.get("/models", response_model=list[Model])
def models(store: OpenStore) -> Any:
    """The bundled models, then the store's."""
    from sgplatform.training.registry import list_models

    return list_models(store)
