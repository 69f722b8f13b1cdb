"""Real databases for the tests: one server of each engine a session, emptied before each test."""

import os
import secrets
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tools.neo4j_server import DEFAULT_RELEASE, RELEASES, missing_programs, running

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ENGINES = ("embedded", "neo4j")


def unavailable(reason):
    """Skip, except in CI, where nothing may be missing."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def pytest_addoption(parser):
    parser.addoption("--neo4j", choices=list(RELEASES), default=DEFAULT_RELEASE, help="the server's release")


def pytest_itemcollected(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    if "neo4j_location" in item.fixturenames or any(isinstance(p, str) and p == "neo4j" for p in parameters):
        item.add_marker("neo4j")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA GPU")


@pytest.fixture(scope="session", autouse=True)
def _own_environment():
    """Never touch the store or the catalog of whoever runs the tests."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("SGP_STORE", "SGP_CATALOG", "NEO4J_USERNAME", "NEO4J_DATABASE"):
            patch.delenv(name, raising=False)
        patch.setenv("NEO4J_PASSWORD", secrets.token_hex(12))
        patch.setenv("SGP_ENGINE_IDLE", "0.5")
        yield


@pytest.fixture(autouse=True)
def _own_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SGP_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def data_dir():
    folder = Path(os.environ.get("SGP_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        unavailable(f"no dataset samples in {folder}; set SGP_TEST_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def embedded_location(tmp_path_factory, _own_environment):
    from sgplatform.store import open_store

    with open_store(tmp_path_factory.mktemp("embedded")) as keeps_it_running:
        yield keeps_it_running.location


@pytest.fixture(scope="session")
def neo4j_location(tmp_path_factory, pytestconfig, _own_environment):
    release, home = pytestconfig.getoption("neo4j"), tmp_path_factory.mktemp("neo4j")
    if missing := missing_programs(release):
        unavailable(missing)
    with running(home, os.environ["NEO4J_PASSWORD"], memory="1g", release=release) as address:
        yield address


def empty(store):
    """Delete the graph's contents. Property tests call this for each example."""
    store.cypher("MATCH (n) WHERE NOT n:SgpStore DETACH DELETE n", write=True)


def _empty_store(location):
    from sgplatform.store import open_store

    with open_store(location) as store:
        empty(store)
        for path in store.folder.iterdir():
            if path.name not in ("graph", "runtime", "engine.log"):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        yield store


@pytest.fixture(params=ENGINES)
def store(request, _own_home):
    yield from _empty_store(request.getfixturevalue(f"{request.param}_location"))


@pytest.fixture
def embedded_store(embedded_location):
    yield from _empty_store(embedded_location)


@pytest.fixture
def neo4j_store(neo4j_location, _own_home):
    yield from _empty_store(neo4j_location)


def run_sgp(location, *arguments, status=0):
    """Run the CLI in this process, and check its exit status."""
    from click.testing import CliRunner

    from sgplatform.cli import main

    result = CliRunner().invoke(
        main, ["--store", str(location), *map(str, arguments)], catch_exceptions=False
    )
    assert result.exit_code == status, result.output
    return result


@pytest.fixture
def sgp(store):
    """`sgp("stats", "--format", "json", status=0)` gives a result with `stdout` and `stderr`."""
    return lambda *arguments, status=0: run_sgp(store.location, *arguments, status=status)
