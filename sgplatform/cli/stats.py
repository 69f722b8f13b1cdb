import click

from sgplatform.cli._shared import current_store, format_option, print_rows


@click.command()
@click.option("--dataset", help="Only this dataset.")
@format_option
def command(dataset: str | None, output_format: str) -> None:
    """Count what each dataset and split holds.

    What both a person and a model have marked counts once. human_rows counts a relation as often as it was
    annotated.
    """
    print_rows(current_store().stats(dataset), output_format)
