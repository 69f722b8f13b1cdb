import click

from sgplatform.cli._shared import current_store, format_option, print_rows, say


@click.command()
@click.option("--repair", is_flag=True, help="Mend the differences, in one transaction.")
@format_option
def command(repair: bool, output_format: str) -> None:
    """Compute the statistics again from the scenes, and list where the graph differs."""
    from sgplatform.text.embeddings import embed_labels

    store = current_store()
    differences = store.check(repair=repair)
    if repair:
        store.link_categories(embed_labels)
    if differences or output_format != "table":
        print_rows(differences, output_format)
    if not differences:
        say("The graph agrees with its scenes.")
    elif repair:
        say(f"Mended {len(differences)} differences.")
    else:
        raise click.ClickException(f"{len(differences)} differences; `sgp check --repair` mends them")
