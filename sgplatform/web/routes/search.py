"""Finding scenes: by sentence, by pattern, by similarity, or all of them."""

from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from sgplatform.errors import NotFoundError
from sgplatform.retrieval.reader import DEFAULT_TIMEOUT
from sgplatform.retrieval.scope import Scope
from sgplatform.retrieval.search import Match, SentenceMatch, explain, find
from sgplatform.retrieval.sentences import search as sentences
from sgplatform.retrieval.similar_scenes import SimilarScene, similar
from sgplatform.retrieval.stored_names import Role
from sgplatform.store.schema import node_key
from sgplatform.web.completion import Completion, complete_name, complete_pattern
from sgplatform.web.routes.shared import ImageId, OpenStore, Page, Paging

router = APIRouter(tags=["search"])

_MOST_SORTED = 20_000


class Ranking(Paging):
    offset: int = Field(0, ge=0, le=10_000)
    source: str | None = Field(None, description="`human`, `predicted` or a model version.")

    def options(self, *names: str) -> dict[str, Any]:
        chosen = {name: getattr(self, name) for name in ("dataset", "split", *names)}
        return chosen | {"source": self.source or None, "limit": self.offset + self.limit + 1}


class PatternSearch(Ranking):
    pattern: str = Field(examples=["person ride horse"])
    min_score: float = Field(0, ge=0, le=1)


class SentenceQuery(Paging):
    offset: int = Field(0, ge=0, le=10_000)
    text: str = Field(examples=["a woman in a red dress"])


class SimilarSearch(Ranking):
    image: ImageId
    layout: bool = Field(False, description="Also compare where the objects are.")


class Listed(BaseModel):
    image: str
    name: str
    dataset: str


class Statement(BaseModel):
    cypher: str


@router.get("/search", response_model=Page[Match])
def search(store: OpenStore, query: Annotated[PatternSearch, Query()]) -> Any:
    """The scenes that match a pattern, best first."""
    matches = find(store, query.pattern, **query.options("min_score"))
    return query.page(islice(matches, query.offset, None))


@router.get("/search/sentence", response_model=Page[SentenceMatch])
def search_by_sentence(store: OpenStore, query: Annotated[SentenceQuery, Query()]) -> Any:
    """The scenes that fit a description in any words, best first."""
    matches = sentences.search(
        store, query.text, dataset=query.dataset, split=query.split, limit=query.offset + query.limit + 1
    )
    return query.page(islice(matches, query.offset, None))


@router.get("/search/cypher")
def search_as_cypher(store: OpenStore, query: Annotated[PatternSearch, Query()]) -> Statement:
    """One statement that gives the exact matches, up to the end of the page."""
    options: dict[str, Any] = query.options("min_score") | {"limit": query.offset + query.limit}
    return Statement(cypher=explain(store, query.pattern, **options))


@router.get("/similar", response_model=Page[SimilarScene])
def similar_scenes(store: OpenStore, query: Annotated[SimilarSearch, Query()]) -> Any:
    """The scenes that are most like a stored image."""
    return query.page(islice(similar(store, query.image, **query.options("layout")), query.offset, None))


@router.get("/scenes", response_model=Page[Listed])
def list_scenes(store: OpenStore, query: Annotated[Paging, Query()]) -> Any:
    """All scenes: by name, or as they are stored where there are more than 20,000."""
    scope = Scope.of(query.dataset, query.split, None)
    sizes = store.dataset_sizes()
    if scope.dataset and scope.dataset not in sizes:
        raise NotFoundError.dataset(scope.dataset, sizes)
    chosen = [scope.dataset] if scope.dataset else sorted(sizes)
    order = "ORDER BY dataset, name, image" if sum(map(sizes.__getitem__, chosen)) <= _MOST_SORTED else ""
    rows = store.cypher(
        f"""UNWIND $keys AS key MATCH (d:Sgp {{key: key}}) MATCH (d)<-[m:IN_DATASET]-(i)
        WHERE $split IS NULL OR m.split = $split
        RETURN i.id AS image, m.name AS name, d.name AS dataset {order} SKIP $offset LIMIT $limit""",
        {
            "keys": [node_key("Dataset", name) for name in chosen],
            "split": scope.split,
            "offset": query.offset,
            "limit": query.limit + 1,
        },
        timeout=DEFAULT_TIMEOUT,
    )
    return query.page([Listed(**row) for row in rows])


@router.get("/completions")
def completions(
    store: OpenStore, text: Annotated[str, Query(max_length=500)] = "", role: Role | None = None
) -> list[Completion]:
    """Stored names that continue a pattern or, with `role`, one name."""
    return complete_name(store, text, role) if role else complete_pattern(store, text)
