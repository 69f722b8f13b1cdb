"""`sgp serve`."""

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
    help="Where to listen. Beyond loopback, a token is needed.",
)
@click.option(
    "--allow-host",
    "allowed_hosts",
    multiple=True,
    metavar="NAME",
    help="Another name to answer to, such as a proxy's. A token is then needed. Repeat it for each.",
)
@click.option("--token", envvar="SGP_TOKEN", show_envvar=True, help="[default: a random one, where needed]")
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
            click.launch(address)

    serve(current_store(create=True), on_ready=announce, **options)
