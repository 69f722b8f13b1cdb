import click

from sgplatform.cli._shared import current_store, format_option, print_rows


@click.command()
@click.option("--dataset", help="Only this dataset.")
@click.option("--split", help="Only this split.")
@click.option(
    "--limit", type=click.IntRange(1), default=20, show_default=True, help="The most scenes to list."
)
@format_option
def command(dataset: str | None, split: str | None, limit: int, output_format: str) -> None:
    """List the predicted scenes that most need a person's eye."""
    from sgplatform.corrections import review_queue

    print_rows(review_queue(current_store(), dataset, split=split, limit=limit), output_format)
