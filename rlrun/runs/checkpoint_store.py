"""One checkpoint on disk: JSON and safetensors, in a folder that appears whole or not at all."""

import shutil
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rlrun.notices import UserError
from rlrun.runs import layout
from rlrun.runs.files import FORMAT, PARTIAL, flush_to_disk, read_json, write_json
from rlrun.runs.records import Checkpoint, State

FILES = "files/"
"""Arrays of bytes under this prefix are what a user's Trainable saved, and are stored as those files."""


def write_checkpoint(folder: Path, checkpoint: Checkpoint, *, meetings: int = 0, own: bool = True) -> None:
    """`meetings` is the number of rows in the trial's scheduler log that these weights have seen."""
    partial = folder.with_name(folder.name + PARTIAL)
    try:
        partial.mkdir()
        _write_state(partial, "learned", checkpoint.learned)
        if own:
            _write_state(partial, "own", checkpoint.own)
        header = {
            "format": FORMAT,
            "counts": asdict(checkpoint.counts),
            "evaluation_return_mean": checkpoint.evaluation_return_mean,
            "meetings": meetings,
        }
        write_json(partial / layout.CHECKPOINT, header)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    flush_to_disk(folder.parent)


def has_own(folder: Path) -> bool:
    return (folder / "own.json").exists()


def remove_own(folder: Path) -> None:
    (folder / "own.json").unlink(missing_ok=True)
    (folder / "own.safetensors").unlink(missing_ok=True)


def remove_checkpoint(folder: Path) -> None:
    shutil.rmtree(folder.rename(folder.with_name(folder.name + PARTIAL)))


def read_values(folder: Path, part: str) -> dict[str, Any]:
    return read_json(folder / f"{part}.json")


def read_state(folder: Path, part: str) -> State:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    path = folder / f"{part}.safetensors"
    try:
        arrays = load_file(path)
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path} is damaged or cannot be read: {error}") from None
    if part == "learned":
        arrays |= pack_files(folder / FILES, prefix=FILES)
    return State(values=read_values(folder, part), arrays=arrays)


def pack_files(folder: Path, *, prefix: str = "") -> dict[str, Any]:
    """The bytes of every file under the folder, by relative path."""
    import numpy as np

    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {prefix + path.relative_to(folder).as_posix(): np.fromfile(path, np.uint8) for path in files}


def unpack_files(files: Mapping[str, Any], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _write_state(folder: Path, part: str, state: State) -> None:
    import numpy as np
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    files = {name: array for name, array in state.arrays.items() if name.startswith(FILES)}
    # safetensors writes an array's memory as it lies, whatever its strides.
    arrays = {name: np.asarray(array, order="C") for name, array in state.arrays.items() if name not in files}
    path = folder / f"{part}.safetensors"
    write_json(folder / f"{part}.json", state.values)
    try:
        save_file(arrays, path)
    except SafetensorError as error:
        raise OSError(str(error)) from error
    shutil.copymode(folder / f"{part}.json", path)  # safetensors lets only the owner read.
    unpack_files(files, folder)
    for written in (path, *(folder / name for name in files)):
        flush_to_disk(written)
