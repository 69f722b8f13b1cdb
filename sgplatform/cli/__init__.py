"""The `sgp` command: a thin skin on the Python API. Command NAME is `command` in the module of that name."""

import gc
import importlib
import keyword
import os
import pkgutil
import sys
from pathlib import Path
from typing import Any

import click

from sgplatform.credentials import without_credentials
from sgplatform.dependencies import explain_missing
from sgplatform.errors import SgpError


class _Commands(click.Group):
    """Loads only the command that runs, and turns our errors into one line and exit status 1."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = (module.name for module in pkgutil.iter_modules(__path__))
        return sorted(name.rstrip("_") for name in modules if not name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = f"{cmd_name}_" if keyword.iskeyword(cmd_name) else cmd_name
        return importlib.import_module(f"{__name__}.{module}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with explain_missing():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on it
        except click.ClickException as error:  # it repeats the argument that it refuses
            error.message = without_credentials(error.message)  # type: ignore[misc]
            raise
        except (SgpError, OSError) as error:
            raise click.ClickException(without_credentials(str(error))) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--store",
    envvar="SGP_STORE",
    show_envvar=True,
    metavar="DIR|URL",
    help="Folder of an embedded store, or a neo4j:// or bolt:// address. [default: ./sgp-store]",
)
@click.version_option(package_name="sgplatform")
@click.pass_context
def main(ctx: click.Context, store: str | None) -> None:
    """Turn images into scene graphs, keep them in a graph database, and search them."""
    ctx.obj = store
    # Importing torch makes a million lasting objects, and walking them costs a second of a short command.
    gc.set_threshold(100_000)
    if Path("/sys/kernel/mm/transparent_hugepage").is_dir():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # page faults are a tenth of a CPU ingest without
    if not {*ctx.help_option_names} & {*sys.argv}:
        _import_driver_alone()


def _import_driver_alone() -> None:
    """The driver imports these where they are installed, and that triples the time of a search."""
    unwanted = [name for name in ("pandas", "pyarrow") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(unwanted))  # type: ignore[arg-type]
    try:
        importlib.import_module("neo4j")
    finally:
        for name in unwanted:
            del sys.modules[name]
