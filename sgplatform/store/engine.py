"""The process that serves an embedded store: ArcadeDB over Bolt, on loopback, while it has users."""

import json
import os
import secrets
import selectors
import shutil
import signal
import socket
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jpype
from arcadedb_embedded.jvm import get_jar_path, start_jvm
from filelock import FileLock, Timeout

from sgplatform.store.class_cache import ClassCache
from sgplatform.store.embedded import ALREADY_SERVED, DATABASE, READER, WRITER, Access, Layout

IDLE_SECONDS = float(os.environ.get("SGP_ENGINE_IDLE", "10"))
HEAP = os.environ.get("SGP_ENGINE_MEMORY", "1g")
LOGGING = "handlers = java.util.logging.ConsoleHandler\n.level = SEVERE\n"
READ_ONLY_GROUP = {
    "access": [],
    "resultSetLimit": -1,
    "readTimeout": -1,
    "types": {"*": {"access": ["readRecord"]}},
}
_RELATIVE = Layout(Path())
"""The engine runs in the store's folder and is never told its path: ArcadeDB would expand `${x}` in it."""


def serve(layout: Layout, classes: ClassCache) -> None:
    shutil.rmtree(layout.runtime, ignore_errors=True)
    layout.runtime.mkdir(mode=0o700)
    passwords = {user: secrets.token_hex(24) for user in (WRITER, READER)}
    server, bolt_port = _start_server(layout, passwords, classes.options())
    with socket.create_server(("127.0.0.1", 0)) as keep_alive:
        port, greeting = keep_alive.getsockname()[1], secrets.token_hex(8)
        access = Access(str(layout.folder), os.getpid(), port, greeting, bolt_port, passwords)
        draft = layout.access_file.with_suffix(".draft")
        draft.touch(mode=0o600)
        draft.write_text(json.dumps(asdict(access)))
        draft.rename(layout.access_file)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            _wait_until_idle(keep_alive, layout, greeting)
    server.stop()
    classes.read_listing()
    shutil.rmtree(layout.runtime)
    layout.log.unlink(missing_ok=True)


def _start_server(layout: Layout, passwords: dict[str, str], options: list[str]) -> tuple[Any, int]:
    logging = _RELATIVE.runtime / "logging.properties"
    logging.write_text(LOGGING)
    settings = {
        "server.rootPath": _RELATIVE.runtime,
        "server.databaseDirectory": _RELATIVE.graph,
        "server.logsDirectory": _RELATIVE.runtime,
        "server.mode": "test",  # no Studio, and errors keep their messages
        "server.saltIterations": 1,  # stretching adds nothing to 192 random bits
        "server.httpIncomingHost": "127.0.0.1",
        "server.httpIncomingPort": 0,
        "server.plugins": "Bolt:com.arcadedb.bolt.BoltProtocolPlugin",
        "serverMetrics": "false",
        "bolt.host": "127.0.0.1",
        "bolt.port": 0,
        "bolt.maxMessageSize": 1 << 30,
        "txWalFlush": 1,
        "polyglotEngineEnabled": "false",
        "opencypher.loadCsv.allowFileUrls": "false",
        "opencypher.loadCsv.allowRemoteUrls": "false",
        "queryMaxHeapElementsAllowedPerOp": -1,  # the limit on the queries' memory remains
    }
    start_jvm(
        heap_size=HEAP,
        jvm_args=[
            "-Xrs",  # or SIGTERM crashes the JVM
            "-XX:+UseParallelGC",
            "-XX:InitialRAMPercentage=25",  # capped by the heap; growing to it costs a full collection a step
            "-XX:-UsePerfData",
            *options,
            f"-XX:ErrorFile={_RELATIVE.log}",
            f"-Djava.util.logging.config.file={logging}",
            *(f"-Darcadedb.{name}={value}" for name, value in settings.items()),
        ],
    )
    _move_misplaced_graph(layout)
    configuration = jpype.JClass("com.arcadedb.ContextConfiguration")()
    configuration.setValue("arcadedb.server.rootPassword", passwords[WRITER])
    server = jpype.JClass("com.arcadedb.server.ArcadeDBServer")(configuration)
    server.start()
    server.getOrCreateDatabase(DATABASE)

    # Over Bolt a read transaction lets writes through, so reads go through a user who may not write.
    security, as_json = server.getSecurity(), jpype.JClass("com.arcadedb.serializer.json.JSONObject")
    security.saveGroup(DATABASE, READER, as_json(json.dumps(READ_ONLY_GROUP)))
    password = str(security.encodePassword(passwords[READER]))
    security.createUser(
        as_json(json.dumps({"name": READER, "password": password, "databases": {DATABASE: [READER]}}))
    )
    (bolt,) = (plugin for plugin in server.getPlugins() if "Bolt" in str(plugin.getName()))
    return server, int(bolt.getPort())


def _move_misplaced_graph(layout: Layout) -> None:
    """Earlier versions let ArcadeDB expand the store's path, so `a${x}b` had its graph in `ab`."""
    ours = layout.graph / DATABASE
    if ours.exists() or not layout.lock("write").exists():  # the lock tells a used store from a new one
        return
    resolver = jpype.JClass("com.arcadedb.utility.SystemVariableResolver").INSTANCE
    expanded = Layout(Path(str(resolver.resolveSystemVariables(str(layout.folder), ""))))
    if not (misplaced := expanded.graph / DATABASE).exists():
        return
    if expanded.marker.exists():
        print(f"its graph lies in the store {expanded.folder}; copy {misplaced} to {ours}", flush=True)
        os._exit(1)
    staged = ours.with_suffix(".arriving")  # the folders may be on different disks
    shutil.copytree(misplaced, staged, dirs_exist_ok=True)
    os.sync()
    staged.rename(ours)
    shutil.rmtree(misplaced)


def _wait_until_idle(keep_alive: socket.socket, layout: Layout, greeting: str) -> None:
    selector = selectors.DefaultSelector()
    selector.register(keep_alive, selectors.EVENT_READ)
    # Holding the file open keeps its inode from being used again.
    with layout.access_file.open("rb") as ours:
        # The command that started us needs a moment to connect, however short the idle time is.
        stop_at = time.monotonic() + max(IDLE_SECONDS, 5)
        while len(selector.get_map()) > 1 or time.monotonic() < stop_at:
            for key, _ in selector.select(0.1):
                if key.fileobj is keep_alive:
                    user, _ = keep_alive.accept()
                    selector.register(user, selectors.EVENT_READ, user)
                    with suppress(ConnectionError):
                        user.sendall(greeting.encode())
                else:
                    selector.unregister(key.data)
                    key.data.close()
                    stop_at = time.monotonic() + IDLE_SECONDS
            if not _still_there(layout.access_file, ours.fileno()):
                # The store was deleted or moved. A clean stop would write into whatever has its path now.
                os._exit(0)


def _still_there(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False


def main(folder: str) -> None:
    layout = Layout(Path(folder))
    classes = ClassCache(Path(get_jar_path()), HEAP, _RELATIVE.runtime / "classes.txt")
    try:
        with FileLock(layout.lock("engine"), timeout=0.5):
            serve(layout, classes)
    except Timeout:
        sys.exit(ALREADY_SERVED)
    classes.save()
    os._exit(0)  # the JVM would wait for the query of a command that was killed
