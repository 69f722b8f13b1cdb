"""Cypher that can only read the graph."""

import time
from contextlib import closing
from typing import Any

import anyio
from fastapi import APIRouter
from pydantic import BaseModel, Field
from pydantic_core import from_json, to_json

from sgplatform.errors import InputError, QueryTimeoutError, StoreError, StoreUnreachableError
from sgplatform.retrieval.library import REQUIRED, list_queries
from sgplatform.store import Store
from sgplatform.web.routes.shared import OpenStore

router = APIRouter(tags=["cypher"])

MOST_BYTES = 8 << 20
_GRACE_SECONDS = 5


class Request(BaseModel):
    text: str = Field(min_length=1, examples=["MATCH (i:Image) RETURN i.id, i.name LIMIT 5"])
    parameters: dict[str, Any] = {}
    limit: int = Field(500, ge=1, le=10_000, description="Most rows.")
    timeout: float = Field(30, ge=0.01, le=120, description="Seconds after which the query is stopped.")


class Result(BaseModel):
    rows: list[dict[str, Any]]
    truncated: bool = Field(description="Whether the query had more rows than the limit, or than 8 MB.")
    seconds: float


class NamedQuery(BaseModel):
    name: str
    summary: str
    text: str
    parameters: dict[str, Any] = Field(description="With their defaults; a required one is empty text.")


@router.post("/cypher")
async def cypher(store: OpenStore, body: Request) -> Result:
    """Run a query. One that could write, read a file or fetch a URL is refused."""
    with anyio.move_on_after(body.timeout + _GRACE_SECONDS):  # an engine cannot stop every function
        return await anyio.to_thread.run_sync(_run, store, body, abandon_on_cancel=True)
    raise QueryTimeoutError(f"the query gave no answer within {body.timeout:g} s")


@router.get("/queries")
def named_queries() -> list[NamedQuery]:
    """The bundled library of queries."""
    return [
        NamedQuery(
            name=query.name,
            summary=query.summary,
            text=query.path.read_text("utf-8").strip(),
            parameters={
                name: "" if one.default is REQUIRED else one.default for name, one in query.parameters.items()
            },
        )
        for query in list_queries()
    ]


def _run(store: Store, body: Request) -> Result:
    start, size, truncated = time.perf_counter(), 0, False
    rows: list[dict[str, Any]] = []
    try:
        found: Any = store.cypher(body.text, body.parameters, timeout=body.timeout, confined=True)
        with closing(found):
            for row in found:
                encoded = to_json(row, fallback=str, bytes_mode="hex", inf_nan_mode="strings")
                size += len(encoded)
                if truncated := len(rows) == body.limit or size > MOST_BYTES:
                    break
                rows.append(from_json(encoded))
    except (QueryTimeoutError, StoreUnreachableError):
        raise
    except (StoreError, OverflowError) as error:
        raise InputError(str(error)) from error
    return Result(rows=rows, truncated=truncated, seconds=time.perf_counter() - start)
