"""`sgp serve`."""

import html
import tempfile
from pathlib import Path
from typing import Any

import click

from sgplatform.cli._shared import current_store, say


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8765, show_default=True, help="0 picks a free one."
)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="Where to listen.",
)
@click.option(
    "--allow-host",
    "allowed_hosts",
    multiple=True,
    metavar="NAME",
    help="Another name to answer to, such as a proxy's. Repeat it for each.",
)
@click.option("--token", envvar="SGP_TOKEN", show_envvar=True, help="[default: a random one]")
@click.option("--no-token", is_flag=True, help="On loopback only: let every account of this machine in.")
@click.option("--profile", help="The ingest profile for uploaded images. [default: photo]")
@click.option("--device", help="Where uploaded images are analysed. [default: a GPU if there is one]")
@click.option("--open", "launch", is_flag=True, help="Open the page in the default browser.")
def command(launch: bool, **options: Any) -> None:
    """Search, view and correct the store's scenes in a web page. /docs describes its JSON API."""
    from sgplatform.web import serve

    def announce(address: str) -> None:
        click.echo(address)
        say("Open this address in a browser. Ctrl-C stops the server.")
        if launch:
            click.launch(_private_link(address))

    serve(current_store(create=True), on_ready=announce, **options)


def _private_link(address: str) -> str:
    """A page that only this user can read, since every account can see the arguments of a browser."""
    if "token=" not in address:
        return address
    folder = click.get_current_context().with_resource(tempfile.TemporaryDirectory(prefix="sgp-serve-"))
    page, link = Path(folder, "open.html"), html.escape(address)
    page.write_text(
        f'<!doctype html><meta http-equiv="refresh" content="0;url={link}"><a href="{link}">sgp</a>'
    )
    return page.as_uri()
