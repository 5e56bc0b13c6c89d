"""The injector, with the real agent, on processes of other users, containers and glibcs."""

import os
import shutil
from pathlib import Path

import glibcs
import pytest
import runtime_filters
from harness import build
from injecting import AGENT, attempt, go, inject, places, refusal, status, threads

NOBODY = 65534
CONTAINER = "unshare --map-root-user --mount --pid --net --ipc --fork --kill-child".split()
FILTERED = {"FILTERS": "/filter"}


def check_agent_starts(pid):
    channel = inject(pid, image=AGENT).result
    assert "ebprof-channel" in os.readlink(f"/proc/{pid}/fd/{channel}")
    assert inject(pid).result == 1


def only_child(pid):
    children = (Path(f"/proc/{pid}/task/{tid}/children").read_text() for tid in threads(pid))
    return int("".join(children))


def bare_root(folder):
    """A program and its libraries, and nothing else."""
    shutil.copy(places(), folder)
    libraries = ["libc.so.6", "libdl.so.2", "libpthread.so.0"]
    for path in ["/lib64/ld-linux-x86-64.so.2", *(f"/lib/x86_64-linux-gnu/{n}" for n in libraries)]:
        Path(f"{folder}{path}").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, f"{folder}{path}")
    folder.chmod(0o755)
    return folder


@pytest.mark.guest
def test_another_users_process(start, tmp_path):
    target = start("chroot", f"--userspec={NOBODY}:{NOBODY}", bare_root(tmp_path), "/places")
    check_agent_starts(target.pid)
    assert status(target.pid, "Uid") == str(NOBODY)
    assert go(target, "open").ask("") == "back"


@pytest.mark.guest
def test_namespaces_with_no_proc_and_no_tmp(start, tmp_path):
    target = start(*CONTAINER, f"--root={bare_root(tmp_path)}", "/places")
    pid, files = only_child(target.pid), set(tmp_path.rglob("*"))
    assert sorted(os.listdir(f"/proc/{pid}/root")) == ["lib", "lib64", "places"]
    check_agent_starts(pid)
    assert go(target, "open").ask("") == "back"
    assert set(tmp_path.rglob("*")) == files


def test_a_process_whose_glibc_was_upgraded(start, tmp_path):
    target = start("chroot", bare_root(tmp_path), "/places")
    for name in ("libc.so.6", "ld-linux-x86-64.so.2", "places"):
        (path := next(tmp_path.rglob(name))).unlink()
        path.write_text("another version")
    check_agent_starts(target.pid)
    assert go(target, "open").ask("") == "back"


def test_the_loaders_complaint_is_passed_on(start, tmp_path):
    target = start("chroot", bare_root(tmp_path), "/places")
    next(tmp_path.rglob("libdl.so.2")).unlink()
    assert "libdl.so.2: cannot open" in attempt(target.pid, image=AGENT).error
    assert go(target, "open").ask("") == "back"


@pytest.mark.parametrize("profile", [runtime_filters.podman, runtime_filters.with_dockers_clone])
def test_a_container_under_a_runtimes_default_filter(start, tmp_path, profile):
    runtime_filters.compile_to(tmp_path / "filter", profile())
    target = start(*CONTAINER, f"--root={bare_root(tmp_path)}", "/places", env=FILTERED)
    pid = only_child(target.pid)
    assert status(pid, "Seccomp") == "2"
    check_agent_starts(pid)
    assert go(target, "open").ask("") == "back"
    assert target.finish() == 0


def start_on(start, version, program):
    target = start(program)
    maps = Path(f"/proc/{target.pid}/maps").read_text()
    assert f"/{version}/lib64/libc" in maps
    return target, maps


@pytest.mark.parametrize("version", glibcs.VERSIONS)
@pytest.mark.parametrize("place", ["open", "epoll-with-worker"])
def test_another_glibc(start, version, place):
    target, _ = start_on(start, version, places(*glibcs.flags(version), "-ldl"))
    check_agent_starts(go(target, place).pid)
    assert target.ask("") == "back"


@pytest.mark.parametrize("version", glibcs.OLD)
def test_an_old_glibc_without_libdl(start, version):
    program = build("inject/idle.c", *glibcs.flags(version), "-Wl,--no-as-needed")
    target, maps = start_on(start, version, program)
    assert "libdl" not in maps
    check_agent_starts(target.pid)
    assert target.ask("alive") == "alive"


def test_an_old_glibc_without_libpthread(start):
    program = build("inject/idle.c", *glibcs.flags("2.28"), "-Wl,--as-needed")
    target, _ = start_on(start, "2.28", program)
    refusal(target.pid, "LD_PRELOAD=libpthread.so.0")
    assert target.ask("alive") == "alive"


@pytest.mark.parametrize("version", glibcs.VERSIONS)
@pytest.mark.parametrize("place", ["handler", "fork", "awaiting-malloc", "library-list"])
def test_unsafe_places_in_another_glibc(start, version, place):
    target, _ = start_on(start, version, places(*glibcs.flags(version), "-ldl"))
    refusal(go(target, place).pid, "came to a safe point")
    assert target.ask("") == "back"
