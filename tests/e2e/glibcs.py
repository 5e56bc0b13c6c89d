"""Other releases of glibc, from conda-forge's sysroots. They are unpacked and never installed."""

import asyncio
import os
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("EBPROF_GLIBCS", "/var/cache/ebprof/glibc"))
# Those of RHEL 7 and 8, which have dlopen in libdl, and that of Ubuntu 24.04.
OLD = ["2.17", "2.28"]
VERSIONS = [*OLD, "2.39"]


async def fetch(version):
    import rattler  # slow to load in a guest, which never needs it

    wanted = [f"sysroot_linux-64 =={version}"]
    packages = await rattler.solve(["conda-forge"], wanted, platforms=["linux-64", "noarch"])
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        await rattler.install(
            packages, f"{work}/files", cache_dir=Path(work, "cache"), show_progress=False
        )
        Path(work, "files/x86_64-conda-linux-gnu/sysroot").rename(CACHE / version)


def flags(version):
    """With which a program is built against it, and runs on it."""
    root = CACHE / version
    if not root.exists():
        asyncio.run(fetch(version))
    return (
        f"--sysroot={root}",
        f"-B{root}/usr/lib64",
        f"-L{root}/lib64",
        f"-Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2",
        f"-Wl,--disable-new-dtags,-rpath={root}/lib64",
    )
