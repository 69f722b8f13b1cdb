"""Puts the API, its documentation and the page together."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from importlib.metadata import distribution, version
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from sgplatform.errors import ConflictError, NotFoundError, QueryTimeoutError, SgpError, StoreError
from sgplatform.store import Store
from sgplatform.web.guard import Guard
from sgplatform.web.ingester import Ingester
from sgplatform.web.routes import console, images, knowledge, scenes, search, uploads
from sgplatform.web.routes.shared import Problem

_STATIC = Path(__file__).parent / "static"
_PAGES = ("/", "/search", "/scene/{image}", "/review", "/knowledge", "/cypher")
_SWAGGER_UI = distribution("fastapi-offline").locate_file("fastapi_offline/static")
_STATUSES = {ConflictError: 409, NotFoundError: 404, QueryTimeoutError: 504, StoreError: 503, SgpError: 400}


def create_app(
    store: Store,
    *,
    token: str | None = None,
    allowed_hosts: Collection[str] = (),
    profile: str | None = None,
    device: str | None = None,
) -> FastAPI:
    """The ASGI application. `profile` and `device` are those of the ingest of uploaded images."""
    ingester = Ingester(store.location, profile, device)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        ingester.close()

    app = FastAPI(
        title="sgplatform",
        summary="Search, view and correct the scene graphs of one store.",
        version=version("sgplatform"),
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.store, app.state.ingester = store, ingester
    app.add_middleware(Guard, token=token, hosts=allowed_hosts)
    app.add_exception_handler(SgpError, _known_error)
    app.add_exception_handler(RequestValidationError, _invalid_request)
    for module in (search, images, scenes, uploads, knowledge, console):
        app.include_router(
            module.router, prefix="/api", responses={"4XX": {"model": Problem}, "5XX": {"model": Problem}}
        )
    for path in _PAGES:
        app.add_route(path, lambda _: FileResponse(_STATIC / "index.html"), include_in_schema=False)
    app.add_route("/docs", lambda _: FileResponse(_STATIC / "docs.html"), include_in_schema=False)
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.mount("/lib/swagger", StaticFiles(directory=str(_SWAGGER_UI)))
    return app


def _known_error(_: Request, error: Exception) -> JSONResponse:
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return JSONResponse({"detail": str(error)}, status)


def _invalid_request(_: Request, error: Exception) -> JSONResponse:
    """One sentence, like every other error. FastAPI's own answer repeats the input, and fails on a NaN."""
    assert isinstance(error, RequestValidationError)
    problems = (f"{'.'.join(map(str, one['loc'][1:])) or 'body'}: {one['msg']}" for one in error.errors())
    return JSONResponse({"detail": "; ".join(problems)}, 422)
