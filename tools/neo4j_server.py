"""Runs a real Neo4j Community server from its makers' Maven artifact, where no Docker engine runs.

    NEO4J_PASSWORD=... python tools/neo4j_server.py FOLDER [--port 7687]

It needs Java 17 or 21 and Maven, and listens on loopback only. The tests and benchmarks use `running`.
"""

import argparse
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from sgplatform.locations import cache_dir

VERSION = "5.26.30"
POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>sgplatform</groupId><artifactId>neo4j-server</artifactId><version>1</version>
  <dependencies><dependency>
    <groupId>org.neo4j</groupId><artifactId>neo4j</artifactId><version>{VERSION}</version>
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


def fetch_jars() -> Path:
    """The folder of the server's jars, which Maven fills on first use."""
    cache = cache_dir("neo4j")
    jars = cache / VERSION
    with FileLock(cache / "lock"), tempfile.TemporaryDirectory(dir=cache) as work:
        if not jars.exists():
            Path(work, "pom.xml").write_text(POM)
            goal = ["dependency:copy-dependencies", "-DoutputDirectory=jars", "-DincludeScope=runtime"]
            subprocess.run(["mvn", "--quiet", "--batch-mode", *goal], cwd=work, check=True)
            Path(work, "jars").rename(jars)
    return jars


@contextmanager
def running(home: Path, password: str, port: int = 0, memory: str = "2g") -> Iterator[str]:
    """Serve the database in `home` and yield its address. The password counts on the first start only."""
    home = home.resolve()
    if not port:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
    (home / "conf").mkdir(parents=True, exist_ok=True)
    (home / "conf" / "neo4j.conf").write_text(SETTINGS.format(port=port, page_cache=memory))
    opens = [f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in ("java.nio", "java.io", "sun.nio.ch")]
    java = ["java", f"-Xmx{memory}", "-XX:+UseParallelGC", *opens, "-cp", str(fetch_jars() / "*")]
    log = home / "console.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [
                *java,
                "org.neo4j.server.CommunityEntryPoint",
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
    arguments = parser.parse_args()
    password = os.environ.get("NEO4J_PASSWORD") or sys.exit("Set NEO4J_PASSWORD (8 characters or more).")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        running(arguments.folder, password, arguments.port, arguments.memory) as address,
    ):
        print(f"Neo4j {VERSION} is at {address}. Ctrl-C stops it.", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
