"""The `ebprof` program, which does the recording and the analysis."""

import json
import os
import subprocess
from collections.abc import Mapping
from typing import Any

StrPath = str | os.PathLike[str]


class Error(RuntimeError):
    """Recording or reporting failed. The text gives the cause and the remedy."""

    __module__ = "ebprof"


def find(program: StrPath | None) -> str:
    return os.fsdecode(program or os.environ.get("EBPROF_PROGRAM") or "ebprof")


def as_arguments(options: Mapping[str, object]) -> list[str]:
    """Spells keyword arguments as the command line does."""
    words = []
    for key, value in options.items():
        option = "--" + key.replace("_", "-")
        if value is None or isinstance(value, bool):
            words += [option] * bool(value)
            continue
        if isinstance(value, Mapping):
            texts = [f"{name}={_as_text(item)}" for name, item in value.items()]
        elif isinstance(value, list | tuple | set | frozenset):
            texts = [_as_text(item) for item in value]
        else:
            texts = [_as_text(value)]
        # The one list that cannot be given in parts.
        if key == "format":
            texts = [",".join(texts)]
        words += [f"{option}={text}" for text in texts]
    return words


def _as_text(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)


def report(path: StrPath, *, program: StrPath | None = None, **options: object) -> dict[str, Any]:
    """What `ebprof report PATH --json` prints, as data. It needs no privileges.

    Other keywords are that command's options, such as step="train". Raises Error.
    """
    name = os.fsdecode(path)
    name = os.path.join(os.curdir, name) if name.startswith("-") else name
    command = [find(program), "report", name, "--json", *as_arguments(options)]
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise Error(
            f"cannot run '{command[0]}': {error.strerror}; put the ebprof program in PATH, or set "
            "EBPROF_PROGRAM to its path"
        ) from None
    # With SIGCHLD ignored every status reads as 0, so the output has to be checked too.
    try:
        data = None if result.returncode else json.loads(result.stdout)
    except ValueError:
        data = None
    if isinstance(data, dict):
        return data
    said = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    raise Error(said.removeprefix("ebprof: ") or f"'{command[0]}' gave no report of '{name}'")
