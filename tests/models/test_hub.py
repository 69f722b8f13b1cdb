"""The real client and real weights, against a hub of our own whose main branch has moved on."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub.utils._shared_blobs import publish_blob_to_shared_store
from safetensors.numpy import load_file, save

from sgplatform.backbones.detr import DETR, DETR_FEATURES
from sgplatform.errors import ModelError
from sgplatform.hub.cache import file_hash, tensors_hash
from sgplatform.hub.download import WEIGHTS, model_folder, weights_digest
from sgplatform.hub.pins import PINS
from sgplatform.locations import bundled
from sgplatform.models.attributes.teacher import DEFAULT_TEACHER
from sgplatform.models.detectors.loading import load_detector
from sgplatform.models.detectors.rcnn_settings import RcnnSettings
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.models.relations.avr import AvrSettings
from sgplatform.modelzoo.settings import read_toml
from sgplatform.text.embeddings import DEFAULT_ENCODER

LATER = "f" * 40


class Hub(BaseHTTPRequestHandler):
    """Its server has `revisions`, each a map of file names to contents. The last is the main branch."""

    def do_HEAD(self):
        self.server.agents.add(self.headers["User-Agent"])
        *_, revision, file = self.path.split("/")
        revisions = self.server.revisions
        commit = list(revisions)[-1] if revision == "main" else revision
        content = revisions.get(commit, {}).get(file, b"")
        self.send_response(200 if content else 404)
        self.send_header("Content-Length", str(len(content)))
        if content:
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.server.in_transit(self.do_HEAD()))

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def detr():
    return model_folder(DETR)


@pytest.fixture
def hub(detr, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.revisions, server.agents, server.in_transit = {}, set(), lambda content: content
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
        }.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        monkeypatch.setenv("SGP_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        huggingface_hub.close_session()
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()
        huggingface_hub.close_session()


def revision(weights, config=b"{}"):
    return {"config.json": config, WEIGHTS: weights}


def test_every_default_model_is_pinned():
    recipes = map(read_toml, bundled("models").glob("*.toml"))
    backbones = {recipe.get("network", {}).get("backbone") for recipe in recipes} - {None}
    assert backbones
    defaults = {DETR, DEFAULT_ENCODER, DEFAULT_TEACHER, RcnnSettings.backbone, AvrSettings.backbone}
    assert defaults | backbones == set(PINS)


@pytest.mark.parametrize("name", [DETR, DEFAULT_ENCODER, RcnnSettings.backbone])
def test_a_pin_describes_what_the_hub_serves(name):
    weights = model_folder(name) / WEIGHTS
    assert tensors_hash(weights) == PINS[name].tensors_hash
    assert weights.parent.name != PINS[name].revision or file_hash(weights) == PINS[name].file_hash


def test_a_download_does_not_describe_the_user_s_software(hub, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", False)
    assert "torch" in huggingface_hub.utils.build_hf_headers()["user-agent"]
    hub.revisions = {LATER: revision(b"weights")}
    model_folder("our/model")
    assert hub.agents and not any("torch" in agent for agent in hub.agents)
    assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY


def test_the_pinned_revision_is_fetched_although_main_has_other_weights(hub, detr):
    other = revision(save({"weight": np.ones(3, np.float32)}))
    hub.revisions = {LATER: other}
    with pytest.raises(ModelError, match=f"does not hold the weights of revision {PINS[DETR].revision}"):
        model_folder(DETR)
    hub.revisions = {PINS[DETR].revision: revision((detr / WEIGHTS).read_bytes()), LATER: other}
    assert model_folder(DETR).name == PINS[DETR].revision
    hub.revisions = {LATER: {}}
    assert model_folder(DETR).name == PINS[DETR].revision


def test_the_same_tensors_saved_again_keep_their_versions_and_their_heads(hub, detr):
    tensors = {name: each for name, each in load_file(detr / WEIGHTS).items() if "num_batches" not in name}
    hub.revisions = {LATER: revision(save(tensors, {"saved": "again"}), (detr / "config.json").read_bytes())}
    plain, with_head = (load_detector(DetectorSettings(model), "cpu") for model in (DETR, ""))
    assert model_folder(DETR).name == LATER
    assert (plain.version, with_head.feature_version) == ("detr-resnet-50@830f5e2e", DETR_FEATURES)


@pytest.mark.parametrize("layout", ["linked", "xet", "copied"])
def test_damage_is_found_and_mended_in_each_layout_of_the_cache(hub, layout, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_SYMLINKS", layout == "copied")
    hub.revisions = {LATER: revision(b"sound")}
    weights = model_folder("our/model") / WEIGHTS
    if layout == "xet":  # the last step of such a download
        assert publish_blob_to_shared_store(
            blob_path=str(weights.resolve()), xet_hash="a" * 64, cache_dir=tmp_path / "hub", expected_size=5
        )
    assert weights.is_symlink() == (layout != "copied")
    assert weights_digest("our/model") == hashlib.sha256(b"sound").hexdigest()[:8]
    weights.chmod(0o600)
    weights.write_bytes(b"unsound")
    with pytest.raises(ModelError, match=f"{weights.resolve()} is damaged; delete it"):
        model_folder("our/model")
    weights.resolve().unlink()
    assert (model_folder("our/model") / WEIGHTS).read_bytes() == b"sound"


def test_damage_in_transit_is_found(hub):
    hub.revisions, hub.in_transit = {LATER: revision(b"sound")}, bytes.upper
    with pytest.raises(ModelError, match="is damaged"):
        model_folder("our/model")
