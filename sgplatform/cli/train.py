import tomllib
from typing import Any

import click

from sgplatform.cli._shared import current_store, format_option, print_rows, say


def _settings(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    settings = {}
    for text in given:
        key, equals, value = map(str.strip, text.partition("="))
        if not equals:
            raise click.BadParameter(f"{text!r} is not KEY=VALUE")
        try:
            settings[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = value
    return settings


@click.command()
@click.argument("recipe")
@click.option("--dataset", required=True, help="The dataset to learn from.")
@click.option("--split", help="Only this split. [default: all but val and test]")
@click.option("--where", metavar="CYPHER", help="A condition on the image i, or a query that returns images.")
@click.option("--source", help="Also learn from the predictions of this source, as if people had made them.")
@click.option("--name", help="The model's name. [default: RECIPE-DATASET]")
@click.option("--from", "start_from", metavar="MODEL", help="Fine-tune this model.")
@click.option("--epochs", type=click.IntRange(1), help="The most epochs to run.")
@click.option("--seed", type=click.IntRange(0), help="The same seed and data give the same model.")
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_settings,
    help="Such as network.members=2.",
)
@click.option("--out", type=click.Path(file_okay=False), help="Write to this new folder, not into the store.")
@click.option("--device", help="cpu, cuda or cuda:N. [default: CUDA when present]")
@format_option
def command(
    epochs: int | None, seed: int | None, settings: dict[str, Any], output_format: str, **options: Any
) -> None:
    """Train a model on stored scenes.

    RECIPE is a TOML file or a bundled recipe, such as photo or aerial; `sgp models recipes` lists them.
    After an interruption, the same command resumes.
    """
    store = current_store()

    from sgplatform.training.train import train

    settings |= {
        f"schedule.{key}": value
        for key, value in {"epochs": epochs, "seed": seed}.items()
        if value is not None
    }
    result = train(store, settings=settings, progress=True, **options)
    row = {key: value for key, value in vars(result).items() if key not in ("metrics", "folder")}
    print_rows([row | result.metrics], output_format)
    say(
        f"Saved in {result.folder}. Use it with --model {result.model}, or: sgp models default {result.model}"
    )
