"""`sgp serve`: a JSON API on a store, and the page that uses it."""

from sgplatform.web.app import create_app
from sgplatform.web.server import serve

__all__ = ["create_app", "serve"]
