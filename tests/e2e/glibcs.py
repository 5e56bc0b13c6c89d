"""Other releases of glibc, from conda-forge's sysroots. They are unpacked and never installed."""

import os
from pathlib import Path

import conda_forge

CACHE = Path(os.environ.get("EBPROF_GLIBCS", "/var/cache/ebprof/glibc"))
# Those of RHEL 7 and 8, which have dlopen in libdl, and that of Ubuntu 24.04.
OLD = ["2.17", "2.28"]
VERSIONS = [*OLD, "2.39"]


def flags(version):
    """With which a program is built against it, and runs on it."""
    root = conda_forge.unpacked(
        CACHE / version, f"sysroot_linux-64 =={version}", part="x86_64-conda-linux-gnu/sysroot"
    )
    return (
        f"--sysroot={root}",
        f"-B{root}/usr/lib64",
        f"-L{root}/lib64",
        f"-Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2",
        f"-Wl,--disable-new-dtags,-rpath={root}/lib64",
    )
