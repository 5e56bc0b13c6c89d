"""An environment for each list in requirements/, with the wheels that users install."""

import functools
import os
import subprocess
from pathlib import Path

from harness import ROOT

CACHE = Path(os.environ.get("EBPROF_FRAMEWORKS", "/var/cache/ebprof/frameworks"))
HERE = Path(__file__).parent
PROGRAMS = HERE / "programs"


@functools.cache
def python(name):
    """The interpreter of that environment, which is installed on first use."""
    wanted = HERE / f"requirements/{name}.txt"
    subprocess.run([ROOT / "scripts/venv", CACHE / name, wanted], check=True)
    return CACHE / name / "bin/python"
