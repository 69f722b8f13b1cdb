"""`sgp similar`."""

from pathlib import Path
from typing import Any

import click

from sgplatform.cli._search import limit_option, scope_options, sheet_option, with_sheet
from sgplatform.cli._shared import current_store, format_option, print_rows, timeout_option


@click.command()
@click.argument("image")
@scope_options
@limit_option
@click.option("--layout", is_flag=True, help="Also compare where the objects are. Finds near duplicates.")
@click.option("--include-self", is_flag=True, help="Rank IMAGE's own stored scene too.")
@sheet_option
@timeout_option
@format_option
def command(
    image: str, limit: int, sheet: Path | None, timeout: float, output_format: str, **options: Any
) -> None:
    """Rank scenes by how like IMAGE they are, in looks and in their graph.

    IMAGE is a stored image's id, name or file, or a new file, which is analysed but not stored.
    """
    from sgplatform.retrieval.similar_scenes import similar

    store = current_store()
    scenes = similar(store, image, limit=limit or None, timeout=timeout or None, **options)
    rows = (
        {"image": one.image, "name": one.name, "score": one.score}
        | (
            {"shared": ", ".join(one.shared[:6]) + (", …" if one.shared[6:] else "")}
            if output_format == "table"
            else {"objects": [vars(matched) for matched in one.objects], "shared": one.shared}
        )
        for one in with_sheet(store, scenes, sheet)
    )
    print_rows(rows, output_format)
