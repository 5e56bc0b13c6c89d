"""What `python3 gpu-bundle.pyz` runs: it unpacks the bundle, and hands over to its runner."""

import functools
import os
import sys
import tempfile
import zipfile
from pathlib import Path


def executable_folder(bundle):
    for folder in (tempfile.gettempdir(), "/var/tmp", bundle.parent):
        if os.access(folder, os.W_OK) and not os.statvfs(folder).f_flag & os.ST_NOEXEC:
            return folder
    sys.exit("found no folder from which programs can run; name one in TMPDIR")


def main():
    bundle = Path(__file__).resolve().parent
    with tempfile.TemporaryDirectory(prefix="ebprof-gpu-", dir=executable_folder(bundle)) as root:
        with zipfile.ZipFile(bundle) as archive:
            for member in archive.infolist():
                os.chmod(archive.extract(member, root), member.external_attr >> 16 & 0o755)
        os.environ.update(EBPROF_BUILD=root, PYTHONDONTWRITEBYTECODE="1")
        os.environ.setdefault("EBPROF_TEST_PATIENCE", "45")
        for name in ("SUDO_UID", "SUDO_GID", "SUDO_USER"):
            os.environ.pop(name, None)
        sys.path[:0] = [f"{root}/tests/gpu/hardware", f"{root}/tests/e2e"]
        # The harness uses it, and Python 3.8 lacks it.
        vars(functools).setdefault("cache", functools.lru_cache(None))
        import runner

        return runner.main()


if __name__ == "__main__":
    sys.exit(main())
