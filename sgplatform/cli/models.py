from typing import TYPE_CHECKING

import click

from sgplatform.cli._shared import current_store, format_option, print_rows, say

if TYPE_CHECKING:
    from sgplatform.store import Store


def _store_if_any() -> "Store | None":
    """The bundled models can be looked at before there is a store."""
    from pathlib import Path

    from sgplatform.store.store import DEFAULT_LOCATION

    return current_store() if click.get_current_context().obj or Path(DEFAULT_LOCATION).exists() else None


@click.group(invoke_without_command=True)
@format_option
@click.pass_context
def command(context: click.Context, output_format: str) -> None:
    """List, compare and choose models. Alone, it lists them."""
    if context.invoked_subcommand is None:
        context.invoke(list_, output_format=output_format)


@command.command("list")
@format_option
def list_(output_format: str) -> None:
    """List the bundled models and the store's, with their validation metrics."""
    from sgplatform.training.registry import list_models

    rows = list_models(_store_if_any())
    if output_format == "table":
        for row in rows:
            first = list(row.pop("metrics").items())[:1]
            row["validation"] = "".join(f"{key} {value}" for key, value in first)
            row["default"] = "*" * row["default"]
            del row["folder"]
    print_rows(rows, output_format)


@command.command()
@click.argument("model", required=False)
@format_option
def show(model: str | None, output_format: str) -> None:
    """Show a model's data, settings and metrics."""
    from sgplatform.training.registry import describe_model

    card = describe_model(_store_if_any(), model)
    rows = [{"property": key, "value": value} for key, value in card.items()]
    print_rows(rows if output_format == "table" else [card], output_format)


@command.command()
@click.argument("models", nargs=-1, required=True)
@format_option
def compare(models: tuple[str, ...], output_format: str) -> None:
    """Set models side by side: their validation metrics, and all else that differs."""
    from sgplatform.training.registry import compare_models

    rows = compare_models(_store_if_any(), models)
    print_rows(rows, output_format)
    if any(row["property"] == "fingerprint" for row in rows) and len(models) > 1:
        say("These metrics are not on the same scenes. `sgp eval` scores the models on one split.")


@command.command()
@click.argument("model")
def default(model: str) -> None:
    """Make MODEL the one that this store uses when none is named."""
    from sgplatform.training.registry import set_default_model

    say(f"The default is now {set_default_model(current_store(), model)}.")


@command.command()
@format_option
def recipes(output_format: str) -> None:
    """List the bundled recipes."""
    from sgplatform.training.recipes import bundled_recipes, read_recipe

    paths = bundled_recipes().items()
    rows = (
        {"recipe": name, "description": read_recipe(name).description, "file": str(path)}
        for name, path in paths
    )
    print_rows(rows, output_format)
