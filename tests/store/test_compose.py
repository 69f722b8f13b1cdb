"""The compose file's check of the password, run as its container runs it."""

import os
import subprocess
from pathlib import Path

import pytest
import yaml

SERVICES = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())["services"]


def check(password):
    command = [part.replace("$$", "$") for part in SERVICES["check-password"]["entrypoint"]]
    environment = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "PASSWORD": password}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("password", "cause"),
    [
        ("kX9/2mQ+vT4=", "slash"),
        ("long-enough/true", "slash"),
        ("neo4j", "8 characters"),
        ("sévèn77", "8 characters"),
        ("-long-enough", "begin with"),
        ("@@long-enough", "begin with"),
    ],
)
def test_a_password_that_the_image_rejects_is_refused_and_not_shown(password, cause):
    result = check(password)
    assert result.returncode == 1 and cause in result.stderr
    assert password not in result.stdout + result.stderr


@pytest.mark.parametrize("password", ["12345678", "choose a password", "@a-b'c\"$d*\\e"])
def test_the_database_starts_only_once_the_password_has_passed(password):
    assert check(password).returncode == 0
    assert SERVICES["neo4j"]["depends_on"]["check-password"]["condition"] == "service_completed_successfully"
