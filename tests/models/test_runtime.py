"""The compiled CPU runtime, its cache, and the ways back to plain torch."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from sgplatform.backbones.device import pick_device
from sgplatform.backbones.timm_backbone import TimmBackbone
from sgplatform.errors import InputError
from tests.conftest import unavailable
from tests.models.small_networks import Branching, Exotic, Specialised, runtime_of

CPU = torch.device("cpu")
PIXELS = torch.randint(256, (2, 96, 64, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(1))


@pytest.fixture(autouse=True)
def _openvino():
    if not find_spec("openvino"):
        unavailable("OpenVINO is not installed")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SGP_CACHE", str(tmp_path / "cache"))
    return tmp_path


def builds(folder):
    return len((folder / "builds").read_text())


def run_in_python(folder, before="", after="", **environment):
    script = f"""
import sys
{before}
from pathlib import Path
from tests.models.small_networks import runtime_of
for runtime in [runtime_of(Path(sys.argv[1])) for _ in range(2)]:
    print(runtime.name, round(runtime(*runtime.spec.examples[0])[0].mean().item(), 4))
{after}
"""
    inherited = {name: value for name, value in os.environ.items() if name != "CI"}  # it mutes telemetry
    options = {"cwd": Path(__file__).parents[2], "env": inherited | environment}
    result = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result


def test_a_timm_model_is_compiled_for_any_size_and_batch(monkeypatch):
    compiled, plain = (TimmBackbone("timm/resnet18.a1_in1k", CPU, "float32") for _ in range(2))
    assert compiled.runtime.name == "openvino float32"
    monkeypatch.setenv("SGP_RUNTIME", "torch")
    assert plain.runtime.name == "torch float32"
    for pixels in (PIXELS, PIXELS[:1, :32, :32]):
        ours, expected = compiled(pixels).maps, plain(pixels).maps
        assert [level.shape[1] for level in ours] == compiled.channels
        assert [pixels.shape[1] // level.shape[2] for level in ours] == compiled.strides == [4, 8, 16, 32]
        torch.testing.assert_close(ours, expected, atol=1e-3, rtol=1e-3)


def test_the_cache_serves_heals_and_follows_the_model(folder):
    expected = runtime_of(folder)(PIXELS)
    (file,) = (file for file in (folder / "cache" / "compiled").iterdir() if not file.suffix)
    sound, running = file.read_bytes(), runtime_of(folder)
    torch.testing.assert_close(running(PIXELS), expected)
    assert builds(folder) == 1
    for damaged in (b"", sound[:-100], sound[:500] + bytes([sound[500] ^ 1]) + sound[501:]):
        file.unlink()
        file.write_bytes(damaged)
        for runtime in (runtime_of(folder), runtime_of(folder), running):
            torch.testing.assert_close(runtime(PIXELS), expected)
    assert builds(folder) == 4
    (folder / "config.json").write_text('{"other": 1}')
    assert runtime_of(folder).name == "openvino float32" and builds(folder) == 5


def test_compiling_leaves_a_training_run_as_it_is(folder):
    state = torch.get_rng_state()
    with torch.autocast("cpu", torch.bfloat16), torch.inference_mode():
        assert runtime_of(folder)(PIXELS)[0].dtype == torch.float32
    assert torch.equal(torch.get_rng_state(), state) and runtime_of(folder).name == "openvino float32"


def test_processes_that_start_together_compile_once_and_send_nothing(folder):
    watch = """
reached = []
def refuse(event, arguments):
    telemetry = event == "import" and arguments[0].startswith("openvino_telemetry.")
    if telemetry or event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        reached.append((event, arguments[0]))
        raise ImportError
sys.addaudithook(refuse)
"""
    runtime_of(folder)
    (home := folder / "home").mkdir()
    with ThreadPoolExecutor() as pool:
        runs = [
            pool.submit(run_in_python, folder, watch, "assert not reached, reached", HOME=home) for _ in "ab"
        ]
    first, second = (run.result() for run in runs)
    assert first.stdout == second.stdout and first.stdout.startswith("openvino float32")
    assert first.stderr == second.stderr == "" and builds(folder) == 1
    assert not (home / "intel").exists()  # where the telemetry keeps its id of the user


def test_without_openvino_torch_runs_after_one_line(folder):
    result = run_in_python(folder, "sys.modules['openvino'] = None")
    assert result.stdout.count("torch float32") == 2
    assert result.stderr.count("\n") == 1 and "OpenVINO is not available" in result.stderr


@pytest.mark.parametrize("network", [Branching, Exotic, Specialised])
def test_a_network_that_does_not_export_runs_in_torch_after_one_line(network, folder, caplog, capfd):
    runtime = runtime_of(folder, network)
    torch.testing.assert_close(runtime(PIXELS), network(folder)(PIXELS))
    tried = builds(folder)
    assert runtime_of(folder, network).name == "torch float32" and builds(folder) == tried
    (line,) = (text for name, _, text in caplog.record_tuples if name != "torch.__trace")
    assert str(folder) in line and "using plain torch" in line and "\n" not in line
    assert capfd.readouterr() == ("", "")


def test_an_unknown_runtime_is_refused(folder, monkeypatch):
    monkeypatch.setenv("SGP_RUNTIME", "onnx")
    with pytest.raises(InputError, match="SGP_RUNTIME"):
        runtime_of(folder)(PIXELS)


@pytest.mark.skipif(torch.cuda.is_available() or torch.backends.mps.is_available(), reason="the GPU works")
def test_a_gpu_that_torch_counts_and_cannot_drive_gives_way_to_the_cpu(monkeypatch, caplog):
    with pytest.raises(InputError, match="no device 'mps' here"):
        pick_device("mps")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert pick_device() == pick_device("cuda") == pick_device("MPS") == CPU
    cuda, mps = caplog.messages
    assert "cannot use cuda" in cuda and "cannot use mps" in mps and "\n" not in cuda + mps
