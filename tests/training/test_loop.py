import pytest
import torch
from torch import nn

from sgplatform.errors import ModelError
from sgplatform.training.loop import Schedule, fit


def line(slope, count=48):
    return [(x, slope * x) for x in torch.linspace(-1, 1, count)[:, None]]


def fitted(schedule, validation, stop_after=None, checkpoint=None):
    torch.manual_seed(1)
    module, calls = nn.Sequential(nn.Linear(1, 8), nn.Dropout(0.1), nn.Linear(8, 1)), []

    def loss(batch):
        calls.append(len(batch))
        if len(calls) == stop_after:
            raise KeyboardInterrupt
        inputs, targets = map(torch.stack, zip(*batch, strict=True))
        return (module(inputs) - targets).square().mean()

    curves = fit(module, loss, line(2), validation, schedule, checkpoint=checkpoint)
    return module, curves, len(calls), loss


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    schedule, checkpoint = Schedule(epochs=6, learning_rate=0.05), tmp_path / "run.safetensors"
    whole, curves, calls, _ = fitted(schedule, line(2, 5))
    with pytest.raises(KeyboardInterrupt):
        fitted(schedule, line(2, 5), stop_after=calls // 2 + 3, checkpoint=checkpoint)
    resumed, resumed_curves, resumed_calls, _ = fitted(schedule, line(2, 5), checkpoint=checkpoint)
    assert resumed_calls == calls // 2
    assert resumed_curves == curves
    assert all(map(torch.equal, whole.parameters(), resumed.parameters()))
    assert curves[-1]["validation_loss"] < 0.01


def test_it_stops_early_and_keeps_the_best_epoch():
    contrary = line(-2, 5)
    _, curves, _, loss = fitted(Schedule(epochs=40, patience=3, learning_rate=0.01), contrary)
    assert len(curves) == 4
    assert loss(contrary).item() == pytest.approx(curves[0]["validation_loss"], abs=1e-4)


def test_without_validation_it_runs_every_epoch():
    _, curves, _, loss = fitted(Schedule(epochs=5, patience=1, learning_rate=0.05), [])
    assert len(curves) == 5
    assert loss(line(2)) < 0.02


def test_divergence_is_an_error():
    with pytest.raises(ModelError, match="learning_rate"):
        fitted(Schedule(learning_rate=1e30), [])
