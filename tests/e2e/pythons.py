"""Each release of CPython that ebprof reads, from conda-forge."""

import os
from pathlib import Path

import conda_forge

CACHE = Path(os.environ.get("EBPROF_PYTHONS", "/var/cache/ebprof/python"))
# Stripped, and not position-independent.
DEBIAN = Path("/usr/bin/python3")
PATCH_LEVELS = {"3.10": 22, "3.11": 17, "3.12": 15, "3.13": 16, "3.14": 8}
VERSIONS = list(PATCH_LEVELS)


def prefix(version):
    """The folder that has its bin, include and lib."""
    return conda_forge.unpacked(CACHE / version, f"python =={version}.{PATCH_LEVELS[version]}")


def interpreter(version):
    return prefix(version) / "bin/python3"


def free_threaded():
    """A build with no GIL."""
    return conda_forge.unpacked(CACHE / "3.14t", "python ==3.14.7 *_cp314t") / "bin/python3"
