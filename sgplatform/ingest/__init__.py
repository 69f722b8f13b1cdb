"""From image files to scene graphs, and into a store. `Pipeline` works without a database driver."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
