"""Runs a real Neo4j Community server from its makers' Maven artifact, where no Docker engine runs.

    NEO4J_PASSWORD=... python tools/neo4j_server.py FOLDER [--port 7687] [--release 2026]

It needs Maven, and Java 17 or 21 for Neo4j 5.26, or 21 or 25 for Neo4j 2026. It listens on loopback only.
The tests and benchmarks use `running`.
"""

import argparse
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from sgplatform.locations import cache_dir


@dataclass(frozen=True)
class Release:
    version: str
    least_java: int
    main_class: str
    settings: tuple[str, ...] = ()


RELEASES = {
    "5.26": Release("5.26.30", 17, "org.neo4j.server.CommunityEntryPoint"),
    "2026": Release(
        "2026.10.2",
        21,
        "org.neo4j.server.Neo4jCommunity",
        (
            "dbms.fleet_manager.enabled=false",
            "server.fleet_discovery.enabled=false",  # it broadcasts to the local network
            "db.query.default_language=CYPHER_25",  # Cypher 5 is what 5.26 tests
        ),
    ),
}
DEFAULT_RELEASE = "5.26"
# Only `neo4j-admin import` reads Parquet, and 2026.10 names a reader that Maven cannot resolve.
POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>sgplatform</groupId><artifactId>neo4j-server</artifactId><version>1</version>
  <dependencies><dependency>
    <groupId>org.neo4j</groupId><artifactId>neo4j</artifactId><version>{version}</version>
    <exclusions><exclusion>
      <groupId>blue.strategic.parquet</groupId><artifactId>parquet-floor</artifactId>
    </exclusion></exclusions>
  </dependency></dependencies>
</project>"""
SETTINGS = """
server.bolt.enabled=true
server.bolt.listen_address=127.0.0.1:{port}
server.bolt.advertised_address=127.0.0.1:{port}
server.http.enabled=false
server.https.enabled=false
server.directories.import=import
server.memory.pagecache.size={page_cache}
dbms.security.auth_enabled=true
dbms.usage_report.enabled=false
db.tx_log.rotation.size=32m
db.tx_log.rotation.retention_policy=keep_none
"""
START_SECONDS = 300


def find_java(release: str = DEFAULT_RELEASE) -> Path | None:
    """The first that is new enough of: JAVA_HOME's, the one on PATH, and those installed beside that."""
    candidates = [Path(home, "bin", "java")] if (home := os.environ.get("JAVA_HOME")) else []
    if on_path := shutil.which("java"):
        installations = Path(on_path).resolve().parent.parent.parent
        candidates += [Path(on_path), *sorted(installations.glob("*/bin/java"))]
    return next((java for java in candidates if _java_version(java) >= RELEASES[release].least_java), None)


def _java_version(java: Path) -> int:
    with suppress(OSError):
        answer = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
        if major := re.search(r'version "(\d+)', answer):
            return int(major[1])
    return 0


def missing_programs(release: str = DEFAULT_RELEASE) -> str | None:
    """What to install before this release can run, if anything."""
    if find_java(release) and shutil.which("mvn"):
        return None
    return f"Neo4j {release} needs Maven, and Java {RELEASES[release].least_java} or later"


def fetch_jars(version: str) -> Path:
    """The folder of the server's jars, which Maven fills on first use."""
    cache = cache_dir("neo4j")
    jars = cache / version
    with FileLock(cache / "lock"), tempfile.TemporaryDirectory(dir=cache) as work:
        if not jars.exists():
            Path(work, "pom.xml").write_text(POM.format(version=version))
            goal = ["dependency:copy-dependencies", "-DoutputDirectory=jars", "-DincludeScope=runtime"]
            subprocess.run(["mvn", "--quiet", "--batch-mode", *goal], cwd=work, check=True)
            Path(work, "jars").rename(jars)
    return jars


@contextmanager
def running(
    home: Path, password: str, port: int = 0, memory: str = "2g", release: str = DEFAULT_RELEASE
) -> Iterator[str]:
    """Serve the database in `home` and yield its address. The password counts on the first start only."""
    if missing := missing_programs(release):
        raise RuntimeError(missing)
    home, chosen = home.resolve(), RELEASES[release]
    if not port:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
    (home / "conf").mkdir(parents=True, exist_ok=True)
    settings = SETTINGS.format(port=port, page_cache=memory) + "\n".join(chosen.settings)
    (home / "conf" / "neo4j.conf").write_text(settings)
    opens = [f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in ("java.nio", "java.io", "sun.nio.ch")]
    jars = fetch_jars(chosen.version) / "*"
    java = [str(find_java(release)), f"-Xmx{memory}", "-XX:+UseParallelGC", *opens, "-cp", str(jars)]
    log = home / "console.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [
                *java,
                chosen.main_class,
                f"--home-dir={home}",
                f"--config-dir={home / 'conf'}",
                "--console-mode",
            ],
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while "Started." not in log.read_text():
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Neo4j did not start:\n{log.read_text()}")
            time.sleep(0.2)
        address = f"bolt://127.0.0.1:{port}"
        _replace_initial_password(address, password)
        yield address
    finally:
        server.terminate()
        server.wait()


def _replace_initial_password(address: str, password: str) -> None:
    import neo4j

    change = "ALTER CURRENT USER SET PASSWORD FROM 'neo4j' TO $password"
    with (
        suppress(neo4j.exceptions.AuthError),  # an earlier start has replaced it
        neo4j.GraphDatabase.driver(address, auth=("neo4j", "neo4j")) as driver,
    ):
        driver.execute_query(change, password=password, database_="system")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--port", type=int, default=7687)
    parser.add_argument("--memory", default="2g", help="size of the heap, and of the page cache")
    parser.add_argument("--release", choices=RELEASES, default=DEFAULT_RELEASE)
    arguments = parser.parse_args()
    if missing := missing_programs(arguments.release):
        sys.exit(missing)
    password = os.environ.get("NEO4J_PASSWORD") or sys.exit("Set NEO4J_PASSWORD (8 characters or more).")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        running(arguments.folder, password, arguments.port, arguments.memory, arguments.release) as address,
    ):
        print(f"Neo4j {RELEASES[arguments.release].version} is at {address}. Ctrl-C stops it.", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
