"""Named Cypher queries: the bundled ones and users' own files. A comment at the top documents each."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sgplatform.errors import InputError, NotFoundError
from sgplatform.locations import bundled
from sgplatform.names import normalise, normalise_split
from sgplatform.retrieval.positions import POSITIONS
from sgplatform.retrieval.reader import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from sgplatform.store import Store

TYPES = ("name", "text", "integer", "number", "boolean", "image", "position")
REQUIRED: Any = object()

_DECLARATION = re.compile(
    r"""\$(?P<name>\w+) \s*:\s* (?P<type>\w+) (?:\s*=\s* (?P<default>"(?:[^"\\]|\\.)*"|\S+))?
    (?:\s+-\s*(?P<description>.*))?""",
    re.VERBOSE,
)
# Strings and comments are matched too, so that a $ inside them is passed over.
_USE = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|//[^\n]*|/\*.*?\*/|\$(\w+)""", re.DOTALL)
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Parameter:
    type: str | None = None
    """None where the file does not declare it: text that reads as JSON is then that value."""
    default: Any = REQUIRED
    description: str = ""


@dataclass(frozen=True)
class NamedQuery:
    name: str
    summary: str
    parameters: dict[str, Parameter]
    cypher: str
    """Without the comment at the top."""
    path: Path


def list_queries() -> list[NamedQuery]:
    return [_read(path) for path in sorted(bundled("queries").glob("*.cypher"))]


def load_query(name: str | Path) -> NamedQuery:
    """A bundled query by its name, or a file by its path."""
    known = {path.stem: path for path in sorted(bundled("queries").glob("*.cypher"))}
    path = known.get(name.casefold().replace("_", "-"), Path(name)) if isinstance(name, str) else name
    if not path.is_file():
        raise NotFoundError(f"{name} is neither a file nor one of the queries: {', '.join(known)}")
    return _read(path)


def run_query(
    store: "Store",
    name: str | Path,
    parameters: Mapping[str, Any] | None = None,
    *,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> Iterator[dict[str, Any]]:
    """Stream the rows of a named query, which can only read. Values may be given as text."""
    query, given = load_query(name), parameters or {}
    if unknown := [key for key in given if key not in query.parameters]:
        raise InputError(
            f"{query.name} has no parameter {unknown[0]}; it has: {', '.join(query.parameters) or 'none'}"
        )
    values: dict[str, Any] = {}
    for key, parameter in sorted(query.parameters.items(), key=lambda item: item[1].type == "image"):
        value = given.get(key, parameter.default)
        if value is REQUIRED:
            raise InputError(f"{query.name} needs --param {key}=VALUE. {parameter.description}".strip())
        if value is not None and parameter.type == "image":
            value = store.image_id(value, values.get("dataset"))
        elif value is not None:
            value = _converted(key, value, parameter.type)
        if (
            key == "dataset"
            and parameter.type == "name"
            and value not in (None, *(names := store.datasets()))
        ):
            raise NotFoundError.dataset(value, names)
        values[key] = value
    return store.cypher(query.cypher, values, timeout=timeout)


def json_or_text(text: str) -> Any:
    """The value of a parameter that has no declared type."""
    try:
        return json.loads(text)
    except ValueError:
        return text
    except RecursionError as error:
        raise InputError("a parameter's JSON is nested too deeply") from error


def _converted(name: str, value: Any, kind: str | None) -> Any:
    if kind is None:
        return json_or_text(value) if isinstance(value, str) else value
    with suppress(ValueError, KeyError):
        if kind == "name":
            return (normalise_split if name == "split" else normalise)(str(value))
        if kind == "integer":
            return int(str(value))
        if kind == "number" and math.isfinite(number := float(value)):
            return number
        if kind == "boolean":
            return _BOOLEANS[str(value).casefold()]
        if kind == "text":
            return str(value)
        if kind == "position" and (position := f"@{str(value).casefold().lstrip('@')}") in POSITIONS:
            return position
    wanted = {"integer": "an integer", "position": f"one of {', '.join(POSITIONS)}"}.get(kind, f"a {kind}")
    raise InputError(f"the parameter {name} takes {wanted}, not {value!r}")


def _read(path: Path) -> NamedQuery:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text") from error
    start = next((n for n, line in enumerate(lines) if line.strip()[:2] not in ("", "//")), None)
    if start is None:
        raise InputError(f"{path} holds no query")
    prose, parameters = [], {}
    for number, line in enumerate(lines[:start], 1):
        comment = line.strip().removeprefix("//").strip()
        if re.match(r"\$\w+\s*:", comment):
            parameters.update(_declared(comment, f"{path}, line {number}"))
        elif comment:
            prose.append(comment)
    cypher = "\n".join(lines[start:]).strip().removesuffix(";")
    for name in filter(None, _USE.findall(cypher)):
        parameters.setdefault(name, Parameter())
    return NamedQuery(path.stem, prose[0] if prose else "", parameters, cypher, path)


def _declared(comment: str, place: str) -> dict[str, Parameter]:
    found = _DECLARATION.fullmatch(comment)
    if not found or found["type"].lower() not in TYPES:
        raise InputError(
            f"{place}: write `$NAME: TYPE = DEFAULT - description`; the types are {', '.join(TYPES)}"
        )
    try:
        default = json.loads(found["default"]) if found["default"] else REQUIRED
    except ValueError as error:
        raise InputError(f'{place}: a default is JSON, such as 20, null or "on"') from error
    return {found["name"]: Parameter(found["type"].lower(), default, found["description"] or "")}
