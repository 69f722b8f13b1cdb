"""Connect to the process that serves an embedded store, and start it if there is none.

The process (`engine.py`) runs while any client holds a keep-alive connection to its `presence_port`.
"""

import json
import os
import selectors
import shutil
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sgplatform import subprocesses
from sgplatform.errors import InputError, NotFoundError, StoreError

DATABASE = "sgp"
WRITER, READER = "root", "reader"
ALREADY_SERVED = 3
"""The engine's exit status when another one has the store."""
START_SECONDS = 600
"""Generous, because the engine replays its log after a crash."""
_MIN_FREE_BYTES = 1 << 20


@dataclass(frozen=True)
class Layout:
    folder: Path

    @property
    def graph(self) -> Path:
        return self.folder / "graph"

    @property
    def marker(self) -> Path:
        return self.graph / "sgplatform.txt"

    @property
    def runtime(self) -> Path:
        """Files that exist only while the engine runs."""
        return self.folder / "runtime"

    @property
    def access_file(self) -> Path:
        return self.runtime / "access.json"

    @property
    def log(self) -> Path:
        return self.folder / "engine.log"

    def cannot_write(self) -> StoreError:
        """The engine does not say why, and it is nearly always a full disk."""
        free = shutil.disk_usage(self.folder).free >> 20
        return StoreError(f"cannot write to {self.folder}, where {free:,} MB of disk space are free")

    def lock(self, name: str) -> Path:
        return self.graph / f"{name}.lock"

    def prepare(self, *, create: bool) -> None:
        """Make sure that the folder is a store, so that the engine clears nobody else's files."""
        in_the_way = self.runtime.exists() or self.log.exists()
        if self.marker.exists():
            return
        if not create:
            raise NotFoundError(f"there is no store in {self.folder}; `sgp ingest` or `sgp import` makes one")
        if in_the_way:
            raise InputError(f"{self.folder} holds files that a store would overwrite; choose another folder")
        self.graph.mkdir(parents=True, exist_ok=True)
        self.marker.write_text("The graph database of an sgplatform store.\n")


@dataclass(frozen=True)
class Access:
    folder: str
    pid: int
    presence_port: int
    greeting: str
    bolt_port: int
    passwords: dict[str, str]


def connect(folder: Path) -> tuple[Access, socket.socket]:
    """How to reach the engine, and the socket that keeps it running until it is closed."""
    layout = Layout(folder)
    engine: subprocesses.Child | None = None
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        if joined := _try_connect(layout):
            return joined
        status = engine.poll() if engine else ALREADY_SERVED
        if status in (0, ALREADY_SERVED):
            engine = _start(layout) if _is_free(layout) else None
        elif status is not None:
            if shutil.disk_usage(folder).free < _MIN_FREE_BYTES:
                raise layout.cannot_write()
            last_lines = layout.log.read_text(errors="replace").strip().splitlines()[-1:]
            raise StoreError(f"the embedded engine did not start (see {layout.log}): {''.join(last_lines)}")
        time.sleep(0.03)
    raise StoreError(f"the embedded engine of {folder} did not answer within {START_SECONDS} s")


def engine_exited(keep_alive: socket.socket) -> bool:
    """The engine sends only a handshake, so a readable socket means that it has exited."""
    if keep_alive.fileno() < 0:
        return False
    with selectors.DefaultSelector() as selector:
        selector.register(keep_alive, selectors.EVENT_READ)
        return bool(selector.select(0))


def _try_connect(layout: Layout) -> tuple[Access, socket.socket] | None:
    try:
        access = Access(**json.loads(layout.access_file.read_bytes()))
        # A copied store carries the original's access file.
        if access.folder != str(layout.folder):
            return None
        keep_alive = socket.create_connection(("127.0.0.1", access.presence_port), timeout=5)
    except (FileNotFoundError, ConnectionError, TimeoutError):
        return None
    try:
        # After a crash, the port may be another program's.
        if keep_alive.recv(len(access.greeting)) == access.greeting.encode():
            return access, keep_alive
    except (ConnectionError, TimeoutError):
        pass
    keep_alive.close()
    return None


def _is_free(layout: Layout) -> bool:
    from filelock import FileLock, Timeout

    try:
        with FileLock(layout.lock("engine"), blocking=False):
            return True
    except Timeout:
        return False


def _start(layout: Layout) -> subprocesses.Child:
    with layout.log.open("ab") as log:
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        # A relative cache folder must not follow the engine into the store.
        cache = {"SGP_CACHE": str(Path(name).resolve())} if (name := os.environ.get("SGP_CACHE")) else {}
        return subprocesses.start(
            "sgplatform.store.engine:main", str(layout.folder), env=cache, cwd=layout.folder, **streams
        )
