import tomllib
from typing import Any

import click

from sgplatform.cli._shared import current_store, format_option, print_rows, say
from sgplatform.names import DEFAULT_DATASET

_HOW_TO_USE = {"detector": "--detector {}", "attributes": 'model = "{}" under [attributes] of a profile'}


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
@click.argument("recipe", default="fine-tune")
@click.option("--dataset", default=DEFAULT_DATASET, show_default=True, help="The dataset to learn from.")
@click.option("--split", help="Only this split. [default: all but the held-out ones]")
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
@click.option("--device", help="cpu, cuda, cuda:N or mps. [default: CUDA when present]")
@format_option
def command(
    epochs: int | None, seed: int | None, settings: dict[str, Any], output_format: str, **options: Any
) -> None:
    """Train a model on stored scenes.

    RECIPE is a TOML file or a bundled recipe, such as photo or aerial; `sgp models recipes` lists them.
    The default, fine-tune, learns from the dataset's labels and corrections.
    After an interruption, the same command resumes.
    """
    store = current_store(meanwhile="sgplatform.training.train")

    from sgplatform.modelzoo.folder import read_card
    from sgplatform.training.train import train

    settings |= {
        f"schedule.{key}": value
        for key, value in {"epochs": epochs, "seed": seed}.items()
        if value is not None
    }
    result = train(store, settings=settings, progress=True, **options)
    row = {key: value for key, value in vars(result).items() if key not in ("metrics", "folder")}
    print_rows([row | result.metrics], output_format)
    use = _HOW_TO_USE.get(read_card(result.folder).kind, "--model {}").format(result.model)
    say(f"Saved in {result.folder}. Use it with {use}, or: sgp models default {result.model}")
