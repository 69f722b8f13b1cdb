"""A class data sharing (AppCDS) archive for the embedded engine's JVM. It cuts start-up by a third.

The first engine lists the classes it loads, and dumps the archive on exit. Java ignores a damaged archive.
"""

import hashlib
import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from sgplatform.locations import cache_dir

_MAX_ARCHIVES = 3
"""Each installation has its own, of 50 MB."""
_ARCHIVE_DEPENDS_ON = ("-XX:+Use", "-Xmx", "--add-modules")


class ClassCache:
    def __init__(self, jars: Path, heap: str, listing: Path) -> None:
        stamps = [(jar, jar.stat().st_mtime_ns) for jar in sorted(jars.iterdir())]
        self._name = f"{hashlib.sha256(repr((stamps, heap)).encode()).hexdigest()[:16]}.jsa"
        self._listing, self._classes = listing, b""

    def options(self) -> list[str]:
        with suppress(OSError):
            if (archive := cache_dir("engine") / self._name).exists():
                return [f"-XX:SharedArchiveFile={archive}", "-XX:+VerifySharedSpaces"]
        return [f"-XX:DumpLoadedClassList={self._listing}"]

    def read_listing(self) -> None:
        with suppress(FileNotFoundError):
            self._classes = self._listing.read_bytes().rpartition(b"\n")[0]

    def save(self) -> None:
        """Dump the archive, with the JVM, class path and options of the engine in this process."""
        if not self._classes:
            return
        import jpype

        running = jpype.JClass("java.lang.management.ManagementFactory").getRuntimeMXBean()
        java = Path(str(running.getSystemProperties().get("java.home")), "bin", "java")
        options = [
            its for its in map(str, running.getInputArguments()) if its.startswith(_ARCHIVE_DEPENDS_ON)
        ]
        with suppress(OSError), tempfile.TemporaryDirectory(dir=cache_dir("engine")) as work:
            Path(work, "classes").write_bytes(self._classes)
            options += ["-Xshare:dump", "-XX:SharedClassListFile=classes", "-XX:SharedArchiveFile=archive"]
            command = [str(java), *options, "-cp", str(running.getClassPath())]
            if not subprocess.run(command, cwd=work, capture_output=True).returncode:
                Path(work, "archive").replace(cache_dir("engine") / self._name)
            for old in sorted(cache_dir("engine").glob("*.jsa"), key=os.path.getmtime)[:-_MAX_ARCHIVES]:
                old.unlink()
