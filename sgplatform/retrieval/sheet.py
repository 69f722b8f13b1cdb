"""Search results as one picture."""

from collections.abc import Iterable

from PIL import Image

from sgplatform.drawing import Tile, contact_sheet
from sgplatform.retrieval.search import Match
from sgplatform.scene import Objects
from sgplatform.store import Store


def draw_matches(store: Store, matches: Iterable[Match]) -> Image.Image:
    """A contact sheet of the scenes, with the matched objects outlined."""
    listed = list(matches)
    stored = store.images(match.image for match in listed)
    return contact_sheet(
        [
            Tile(
                stored[match.image].image,
                Objects(
                    *zip(*((one.box, one.label, one.score, one.source) for one in match.objects), strict=True)
                ),
                f"{match.score:.2f}  {match.name}",
            )
            for match in listed
        ]
    )
