"""Debian 11's glibc, 2.31, which has dlopen in libdl. It is unpacked and never installed."""

import os
import subprocess
import tempfile
from pathlib import Path

FOLDER = Path(os.environ.get("EBPROF_OLD_GLIBC", "/var/cache/ebprof/glibc-2.31"))
LIBRARIES = FOLDER / "lib/x86_64-linux-gnu"


def fetch():
    """From the host's own mirror, with a package list that apt keeps apart from the host's."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirror = subprocess.check_output(query, text=True).split()[0]
    FOLDER.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=FOLDER.parent) as work:
        Path(work, "lists/partial").mkdir(parents=True)
        Path(work, "sources.list").write_text(f"deb {mirror} bullseye main\n")
        apt = ["apt-get", "-qq", "-oAPT::Sandbox::User=root", f"-oDir::Cache={work}"]
        apt += [f"-oDir::Etc::SourceList={work}/sources.list", "-oDir::Etc::SourceParts=-"]
        apt += [f"-oDir::State::Lists={work}/lists", "-oDir::State::status=/dev/null"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "download", "libc6", "libc6-dev"], cwd=work, check=True)
        for package in Path(work).glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, f"{work}/files"], check=True)
        for link in Path(work, "files").rglob("*"):
            if link.is_symlink() and (destination := link.readlink()).is_absolute():
                link.unlink()
                link.symlink_to(f"{FOLDER}{destination}")
        Path(work, "files").rename(FOLDER)


def flags():
    """With which a program is built against it, and runs on it."""
    if not FOLDER.exists():
        fetch()
    return (
        f"--sysroot={FOLDER}",
        "-idirafter/usr/include",
        "-idirafter/usr/include/x86_64-linux-gnu",
        f"-B{FOLDER}/usr/lib/x86_64-linux-gnu",
        f"-Wl,--dynamic-linker={LIBRARIES}/ld-linux-x86-64.so.2",
        f"-Wl,--disable-new-dtags,-rpath={LIBRARIES}",
    )
