"""Search results as one picture."""

from collections.abc import Iterable

from PIL import Image

from sgplatform.drawing import Tile, contact_sheet
from sgplatform.retrieval.search import Match, SentenceMatch
from sgplatform.scene import ImageInfo, Objects
from sgplatform.store import Store


def draw_matches(store: Store, matches: Iterable[Match]) -> Image.Image:
    """A contact sheet of the scenes, with the matched objects outlined."""
    listed = list(matches)
    stored = store.images(match.image for match in listed)
    return contact_sheet([_tile(stored[match.image].image, match) for match in listed])


def _tile(image: ImageInfo, match: Match) -> Tile:
    rows = ((one.box, match.caption_of(one), one.score, one.source) for one in match.objects)
    doubt = "  (nearest)" if isinstance(match, SentenceMatch) and not match.fits else ""
    return Tile(image, Objects(*zip(*rows, strict=True)), f"{match.score:.2f}{doubt}  {match.name}")
