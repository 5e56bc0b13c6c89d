"""Packages from conda-forge, unpacked into a cache and never installed."""

import asyncio
import tempfile
from pathlib import Path


async def fetch(folder, wanted, part):
    import rattler  # slow to load in a guest, which never needs it

    packages = await rattler.solve(
        ["conda-forge"],
        wanted,
        platforms=["linux-64", "noarch"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as work:
        await rattler.install(
            packages, f"{work}/files", cache_dir=Path(work, "cache"), show_progress=False
        )
        Path(work, "files", part).rename(folder)


def unpacked(folder, *wanted, part=""):
    """Returns FOLDER, which holds those packages and what they need, or one part of them."""
    if not folder.exists():
        asyncio.run(fetch(folder, wanted, part))
    return folder
