"""The errors that users are meant to read. The CLI prints them as one line."""

from collections.abc import Iterable
from typing import Self

from sgplatform.credentials import without_credentials


class SgpError(Exception):
    """Something the user can act on."""

    def __init__(self, message: str) -> None:
        super().__init__(without_credentials(message))


class InputError(SgpError, ValueError):
    """A file, record or argument that cannot be used."""


class MissingPackageError(InputError):
    """A request that needs a package which is not installed."""


class NotFoundError(SgpError, LookupError):
    """A dataset, image, model or query that does not exist."""

    @classmethod
    def dataset(cls, name: str, stored: Iterable[str]) -> Self:
        return cls(f"no dataset {name}; the store has: {', '.join(sorted(stored)) or 'none'}")


class ConflictError(SgpError):
    """A scene has changed since the one who corrects it last saw it."""


class StoreError(SgpError):
    """The database could not be reached, or refused a request."""


class ModelError(SgpError):
    """A model could not be loaded or run."""


class QueryTimeoutError(StoreError):
    """A query ran past its time limit."""


class StoreUnreachableError(StoreError):
    """The database is down or starting, and may come back."""


class StoreChangedError(StoreError):
    """A commit removed what a query was reading. Asking again is safe."""


class StoreMemoryError(StoreError):
    """A query or transaction needs more memory than the database has."""


def first_line(error: BaseException) -> str:
    """A library's error, short enough for a one-line message."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
