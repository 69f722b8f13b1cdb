"""Peak memory of import, export, training and ingest, at one size and at a larger one. Linux only.

Scenes are those of search_stores.py. Ingest reads tiny pictures with a detector that costs nothing, since
the models' memory does not depend on the number of files. The engine has a fixed heap; see scale.py.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from multiprocessing import Process
from pathlib import Path
from typing import Any

SGP = str(Path(sys.executable).with_name("sgp"))
DETECTOR = 'def detect(image):\n    return [[1, 1, 9, 9], [4, 4, 15, 15]], ["person", "horse"], [0.9, 0.8]\n'
SCENES_A_PICTURE = 10
COMMANDS = {
    "import": "import jsonl scenes.jsonl",
    **{f"export {kind}": f"export {kind} out.{kind}" for kind in ("jsonl", "coco", "vg-h5", "pyg")},
    "check": "check",
    "train": "train photo --dataset generated --epochs 1 --set network.members=1",
    "ingest": "ingest pictures --profile plain.toml --detector tiny.py:detect",
}


def make_inputs(vrd: Path, folder: Path, scenes: int) -> None:
    from PIL import Image
    from search_stores import generated_scenes

    from sgplatform import write_scenes

    write_scenes("jsonl", generated_scenes(vrd, range(scenes)), folder / "scenes.jsonl")
    (folder / "tiny.py").write_text(DETECTOR)
    (folder / "plain.toml").write_text("[attributes]\nenabled = false\n")
    for number in range(scenes // SCENES_A_PICTURE):
        (part := folder / "pictures" / str(number // 1000)).mkdir(parents=True, exist_ok=True)
        Image.frombytes("L", (16, 16), (number.to_bytes(4) + b"\0\xff\0\xff") * 32).save(
            part / f"{number}.png"
        )


def peak_megabytes(folder: Path, *arguments: Any) -> int:
    """A child starts with its parent's peak, so this process imports nothing heavy."""
    with (folder / "log").open("w") as log:
        command = [SGP, "--store", "store", *map(str, arguments)]
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log).pid, 0)
    if status:
        sys.exit((folder / "log").read_text())
    return usage.ru_maxrss // 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("vrd", type=Path, help="folder of VRD's annotation files")
    parser.add_argument("--scenes", nargs="+", type=int, default=[25_000, 100_000])
    options = parser.parse_args()
    peaks: dict[str, list[int]] = {name: [] for name in COMMANDS}
    for scenes in options.scenes:
        with tempfile.TemporaryDirectory() as scratch:
            maker = Process(target=make_inputs, args=(options.vrd, Path(scratch), scenes))
            maker.start()
            maker.join()
            for name, command in COMMANDS.items():
                peaks[name].append(peak_megabytes(Path(scratch), *command.split()))
    print(f"{'peak MB':14}", *(f"{scenes:9,}" for scenes in options.scenes))
    for name, megabytes in peaks.items():
        print(f"{name:14}", *(f"{peak:9,}" for peak in megabytes))


if __name__ == "__main__":
    main()
