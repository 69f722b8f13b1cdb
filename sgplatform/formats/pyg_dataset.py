"""PyTorch Geometric graphs from a `pyg` export, or from scenes."""

import pickle
from pathlib import Path

import torch
from torch_geometric.data import Data, InMemoryDataset

from sgplatform.errors import InputError
from sgplatform.formats.label_index import LabelIndex
from sgplatform.formats.pyg import VOCABULARIES
from sgplatform.pyg import to_pyg, to_pyg_hetero

__all__ = ["load_pyg", "to_pyg", "to_pyg_hetero"]


def load_pyg(path: str | Path) -> tuple[InMemoryDataset, LabelIndex]:
    """The graphs of a `pyg` export, and what their numbers mean. No code in the file can run."""
    try:
        data, slices = torch.load(path, weights_only=True)
        names = [data.pop(f"{kind}_vocabulary") for kind in VOCABULARIES]
    except (
        pickle.UnpicklingError,
        EOFError,
        RuntimeError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        raise InputError(f"{path}: not a pyg export of sgplatform") from error
    dataset = InMemoryDataset()
    dataset.data, dataset.slices = Data.from_dict(data), slices
    if len(dataset) == 1:  # PyG hands a lone graph out whole, without slicing it
        dataset.data = Data.from_dict(
            {key: one[0] if isinstance(one, list) else one for key, one in data.items()}
        )
    return dataset, LabelIndex(*({name: number for number, name in enumerate(table)} for table in names))
