"""torch-geometric, importable on every torch that we support. Import its names from here.

Up to 2.8 it compiles two small classes with `torch.jit.script` on import, and torch 2.16 has no such
function. They work just as well uncompiled.
"""

from contextlib import nullcontext
from unittest.mock import patch

import torch

with (
    nullcontext()
    if hasattr(torch.jit, "script")
    else patch.object(torch.jit, "script", lambda x: x, create=True)
):
    from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset
    from torch_geometric.nn import SimpleConv

__all__ = ["Batch", "Data", "HeteroData", "InMemoryDataset", "SimpleConv"]
