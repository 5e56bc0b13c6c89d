"""Tells whether a bundle was built from a checkout as it is now. It runs on the GPU host too."""

import hashlib
import json
import sys
import zipfile
from pathlib import Path

FOLDERS = ["agent", "bpf", "exporters", "gpu", "sdk/include", "user", "vmlinux"]
FOLDERS += ["tests/gpu/hardware", "tests/gpu/programs"]
FILES = ["Makefile", "tests/e2e/harness.py", "tests/e2e/programs/funcs_commands.h"]
FILES += [f"tests/gpu/{name}.py" for name in ("bundle", "builds", "staleness", "toolkits")]
SUFFIXES = {".c", ".h", ".S", ".cu", ".py"}


def digests(checkout):
    """By content, since a copy of the checkout may have neither git nor the files' times."""
    found = [path for folder in FOLDERS for path in (checkout / folder).rglob("*")]
    paths = [path for path in found if path.suffix in SUFFIXES] + [checkout / f for f in FILES]
    return {
        str(path.relative_to(checkout)): hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        for path in paths
        if path.is_file()
    }


def why_stale(bundle, checkout):
    """None if it is current."""
    try:
        with zipfile.ZipFile(bundle) as archive:
            then = json.loads(archive.read("manifest.json"))["sources"]
    except (OSError, KeyError, zipfile.BadZipFile):
        return f"{bundle} is missing or damaged"
    changed = sorted({name for name, _ in then.items() ^ digests(checkout).items()})
    others = f" and {len(changed) - 1} more" if len(changed) > 1 else ""
    return f"{bundle} was built before {changed[0]}{others} changed" if changed else None


def checkout_around(*places):
    folders = [folder for place in places for folder in (place, *place.parents)]
    return next((f for f in folders if (f / "tests/gpu/bundle.py").is_file()), None)


if __name__ == "__main__":
    sys.exit(why_stale(sys.argv[1], Path.cwd()))
