"""Turns a table of a recipe or a model card into a dataclass of settings."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from sgplatform.errors import InputError

Settings = TypeVar("Settings")
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from error


def settings_from(kind: type[Settings], table: Mapping[str, Any], where: str) -> Settings:
    """Every field of `kind` has a default, and a value must be of its default's type and not negative."""
    defaults = vars(kind())
    for key, value in table.items():
        if key not in defaults:
            raise InputError(f"{where} has no setting {key!r}; it has {', '.join(defaults)}")
        wanted = type(defaults[key])
        if wanted in _TYPE_NAMES and type(value) is not wanted and (wanted, type(value)) != (float, int):
            raise InputError(f"{where}: {key} must be {_TYPE_NAMES[wanted]}, not {value!r}")
        if wanted in (int, float) and not value >= 0:
            raise InputError(f"{where}: {key} must be 0 or more, not {value}")
    try:
        return kind(**table)
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
