import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from sgplatform.text.embeddings import DEFAULT_ENCODER
from sgplatform.text.encoder import TextEncoder


def test_it_equals_transformers():
    texts = ["cat", "traffic light", "für", "take one's hand", "马", "dog"]
    tokens = AutoTokenizer.from_pretrained(DEFAULT_ENCODER)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(DEFAULT_ENCODER)(**tokens).last_hidden_state
    expected = torch.nn.functional.normalize((states * tokens["attention_mask"][..., None]).sum(dim=1))
    vectors = TextEncoder(DEFAULT_ENCODER).encode(texts)
    assert vectors.dtype == np.float32
    assert vectors == pytest.approx(expected.numpy(), abs=1e-5)
