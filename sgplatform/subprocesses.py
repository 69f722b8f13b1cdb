"""Python child processes. Those of `multiprocessing` would run the user's main script again."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

Child = subprocess.Popen[bytes]


def start(function: str, *arguments: str, env: dict[str, str] | None = None, **options: Any) -> Child:
    """Call `module:function` with our import path, by default on pipes. Ctrl-C does not reach it."""
    module, _, name = function.partition(":")
    path = os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path)
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE} | options
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"import sys, {module}; {module}.{name}(*sys.argv[1:])", *arguments],
        env=os.environ | {"PYTHONPATH": path} | (env or {}),
        start_new_session=True,
        **options,
    )


def stop(child: Child) -> None:
    child.kill()
    with suppress(BrokenPipeError), child:  # closes its pipes, and waits for it
        pass


def replies() -> BinaryIO:
    """In a child: the pipe to its parent. What anything prints from now on stays out of that."""
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return pipe
