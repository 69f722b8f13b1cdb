"""Scene graphs from images, stored in a graph database. docs/python.md is the guide to this API.

Names load on first use, so that reading a store never pays for importing torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
