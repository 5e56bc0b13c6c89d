"""Runs Biome, which formats and lints the HTML report's scripts and styles, from conda-forge."""

import os
import sys
from pathlib import Path

import conda_forge

CACHE = Path(os.environ.get("EBPROF_BIOME", "/var/cache/ebprof/biome"))
VERSION = "2.4.10"

if __name__ == "__main__":
    folder = conda_forge.unpacked(CACHE / VERSION, f"biome =={VERSION}")
    os.execv(folder / "bin/biome", ["biome", *sys.argv[1:]])
