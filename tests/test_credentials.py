import pytest

from sgplatform.credentials import without_credentials
from tests.conftest import run_sgp

SECRET = "wJal/rXU+tn"


@pytest.mark.parametrize(
    ("url", "clean"),
    [
        (f"s3://KEY:{SECRET}@bucket/a.jpg", "s3://bucket/a.jpg"),
        (f"s3:/KEY:{SECRET}@bucket/a.jpg", "s3:/bucket/a.jpg"),
        ("s3://KEY:12/34@bucket/a.jpg", "s3://bucket/a.jpg"),
        ("bolt://neo4j:p@ss@host:7687", "bolt://host:7687"),
        ("hf://token@datasets/a", "hf://datasets/a"),
        ("az://photos/a.jpg?sv=2020&sig=abc", "az://photos/a.jpg"),
        ("abfs://photos@account.dfs.core.windows.net/a.jpg", None),
        ("hdfs://node:8020/icons/a@2x.jpg", None),
        ("s3://bucket/10:00/a@2x.jpg", None),
        ("s3://bucket/a?.jpg", None),
    ],
)
def test_a_url_loses_its_credentials_and_nothing_else(url, clean):
    assert without_credentials(f"cannot read {url} today") == f"cannot read {clean or url} today"


@pytest.mark.parametrize("command", ["ingest", "show", "similar", "remove", "import jsonl"])
def test_no_command_prints_or_keeps_a_secret(embedded_store, command):
    arguments = [*command.split(), f"s3://KEY:{SECRET}@bucket/a.jpg"]
    status = 2 if command.startswith("import") else 1
    output = run_sgp(embedded_store.location, *arguments, status=status).output
    assert "rXU" not in output + repr(embedded_store.catalog.runs())
