"""Reads and writes the catalog. Its tables are defined once, in migrations/versions."""

import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from filelock import FileLock

from sgplatform.credentials import without_credentials
from sgplatform.errors import NotFoundError, StoreError
from sgplatform.modelzoo.versions import ModelVersion

REVISION = "0001"
VERSION_TABLE = "sgp_catalog_version"


@dataclass
class Run:
    """A command under way. What is set on it is saved when it ends, however it ends."""

    id: int
    _catalog: "Catalog"
    model: str | None = None
    results: dict[str, Any] = field(default_factory=dict)
    failed: int = 0

    def fail(self, path: str | Path, cause: str) -> None:
        """Record a file that could not be used."""
        self.failed += 1
        row = {"run": self.id, "path": _storable(str(path)), "cause": _storable(cause)}
        self._catalog._execute(self._catalog._failures.insert().values(row))


class Catalog:
    """SQLite in `folder`, or the database at a SQLAlchemy `url`.

    `folder` may be a function that is told whether to make it, and gives None while there is none. Then
    only a write makes the catalog.
    """

    def __init__(self, folder: Path | Callable[[bool], Path | None], url: str | None = None) -> None:
        self._find_folder, self._url = folder if callable(folder) else lambda _: folder, url
        self._engine: sql.Engine | None = None
        self._opening = threading.Lock()
        self._open(create=not callable(folder))

    def close(self) -> None:
        if self._engine:
            self._engine.dispose()

    def _open(self, *, create: bool) -> bool:
        """Return whether there is a catalog."""
        with self._opening, _clear_errors():
            folder = self._find_folder(create)
            self._folder = folder or Path()
            if self._engine:
                return True
            file = self._folder / "catalog.sqlite"
            if not (create or self._url or (folder and file.exists())):
                return False
            address = sql.make_url(self._url or sql.URL.create("sqlite", database=str(file)))
            waiting = {"timeout": 60} if address.get_backend_name() == "sqlite" else {}
            engine = sql.create_engine(address, connect_args=waiting, json_serializer=_as_json)
            revision = _revision(engine)
            if revision is None and not create:
                engine.dispose()
                return False
            if revision != REVISION:
                _migrate(engine, self._folder)
            tables = sql.MetaData()
            self._runs, self._failures, self._models = (
                sql.Table(f"sgp_{name}", tables, autoload_with=engine)
                for name in ("runs", "failures", "models")
            )
            self._engine = engine
            return True

    @contextmanager
    def run(self, kind: str, settings: Mapping[str, Any], model: str | None = None) -> Iterator[Run]:
        """Record a run. One that was killed keeps the status `unfinished`."""
        self._open(create=True)
        assert self._engine
        row = {
            "kind": kind,
            "status": "unfinished",
            "started": _now(),
            "settings": dict(settings),
            "results": {},
        }
        with _clear_errors(), self._engine.begin() as connection:
            key = connection.execute(self._runs.insert().values(model=model, **row)).inserted_primary_key
        assert key is not None
        run, start = Run(key[0], self, model), time.perf_counter()
        status, message = "interrupted", None
        try:
            yield run
            status = "some failed" if run.failed else "done"
        except Exception as error:
            status, message = "failed", _storable(str(error))
            raise
        finally:
            outcome = {"status": status, "error": message, "model": run.model, "results": run.results}
            update = self._runs.update().where(self._runs.c.id == run.id)
            # What ended the run, such as a full disk, may hit this too, and is the better message.
            with suppress(StoreError) if status == "failed" else nullcontext():
                self._execute(update.values(seconds=time.perf_counter() - start, **outcome))

    def runs(self, limit: int | None = None, kind: str | None = None) -> list[dict[str, Any]]:
        """The latest first. Times are UTC."""
        if not self._open(create=False):
            return []
        failed = sql.select(sql.func.count()).where(self._failures.c.run == self._runs.c.id).scalar_subquery()
        query = sql.select(self._runs, failed.label("failed")).order_by(self._runs.c.id.desc()).limit(limit)
        return self._execute(query.where(self._runs.c.kind == kind) if kind else query)

    def failures(self, run: int) -> list[dict[str, Any]]:
        if not (self._open(create=False) and self._execute(sql.select(self._runs.c.id).filter_by(id=run))):
            raise NotFoundError(f"no run {run}")
        columns = self._failures.c
        return self._execute(
            sql.select(columns.path, columns.cause).where(columns.run == run).order_by(columns.id)
        )

    def add_model(self, name: str, kind: str, folder: Path, metrics: Mapping[str, Any]) -> ModelVersion:
        """Register the next version of a name. A folder inside the store's own moves with the store."""
        self._open(create=True)
        columns = self._models.c
        version = sql.select(sql.func.coalesce(sql.func.max(columns.version), 0) + 1).where(
            columns.name == name
        )
        folder = folder.resolve()
        place = folder.relative_to(self._folder) if folder.is_relative_to(self._folder) else folder
        row = {"name": name, "kind": kind, "folder": str(place), "created": _now(), "metrics": dict(metrics)}
        self._execute(
            self._models.insert().values(version=version.scalar_subquery(), is_default=False, **row)
        )
        return [model for model in self.models(name) if model.folder == folder][-1]

    def models(self, name: str | None = None) -> list[ModelVersion]:
        """By name, the oldest version first."""
        if not self._open(create=False):
            return []
        query = sql.select(self._models).order_by(self._models.c.name, self._models.c.version)
        rows = self._execute(query.where(self._models.c.name == name) if name else query)
        return [ModelVersion(**{**row, "folder": self._folder / row["folder"]}) for row in rows]

    def set_default_model(self, kind: str, model: ModelVersion | None) -> None:
        """Make a version the default of its kind, or with None go back to the bundled one."""
        self._open(create=True)
        columns = self._models.c
        chosen = (columns.name == model.name) & (columns.version == model.version) if model else sql.false()
        self._execute(self._models.update().where(columns.kind == kind).values(is_default=chosen))

    def _execute(self, statement: sql.Executable) -> list[dict[str, Any]]:
        assert self._engine
        with _clear_errors(), self._engine.begin() as connection:
            result = connection.execute(statement)
            # An earlier release may have saved a URL with its secret.
            return (
                [_cleaned(dict(row)) for row in result.mappings()]
                if isinstance(statement, sql.Select)
                else []
            )


def _revision(engine: sql.Engine) -> str | None:
    with engine.connect() as connection:
        if not sql.inspect(connection).has_table(VERSION_TABLE):
            return None
        return connection.scalar(sql.select(sql.table(VERSION_TABLE, sql.column("version_num"))))


def _migrate(engine: sql.Engine, folder: Path) -> None:
    from alembic import command, config, util

    settings = config.Config()
    settings.set_main_option("script_location", "sgplatform.catalog:migrations")
    with FileLock(folder / "catalog.lock"), engine.begin() as connection:
        settings.attributes["connection"] = connection
        try:
            command.upgrade(settings, "head")
        except util.CommandError as error:
            raise StoreError("the catalog was written by a newer sgplatform; upgrade sgplatform") from error


@contextmanager
def _clear_errors() -> Iterator[None]:
    try:
        yield
    except (sql.exc.SQLAlchemyError, ModuleNotFoundError) as error:
        raise StoreError(f"the catalog cannot be used: {str(error).splitlines()[0]}") from error


def _now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None, microsecond=0)


def _as_json(value: Any) -> str:
    return json.dumps(_cleaned(value), default=lambda other: without_credentials(str(other)))


def _cleaned(value: Any) -> Any:
    """Without the credentials of any URL in it."""
    if isinstance(value, dict):
        return {key: _cleaned(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_cleaned, value))
    return without_credentials(value) if isinstance(value, str) else value


def _storable(text: str) -> str:
    """A file name need not be valid Unicode."""
    return without_credentials(text).encode(errors="backslashreplace").decode()
