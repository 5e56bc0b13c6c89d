"""Where names come from, and what a target's files cannot make ebprof do."""

import contextlib
import http.server
import lzma
import os
import socket
import stat
import struct
import threading

import pytest
from harness import run
from symbol_cases import FUNCTION, NOBODY, PROJECT, Case, function_start, objcopy, sample

NAMED, UNNAMED, MAPS_READ, MAPS_REFUSED = {}, {}, {}, {}


def case_of(table):
    return lambda arrange: table.setdefault(arrange.__name__, arrange)


def drop_build_id(case):
    return case.link("--remove-section=.note.gnu.build-id")


def embed(case, packed):
    objcopy(f"--add-section=.gnu_debugdata={case.put(case.outside, packed)}", case.path)


def make_sparse(path, at, layout, *values):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(struct.pack(layout, *values))
        file.truncate(1 << 40)


NAMED.update(
    unstripped=lambda case: case.put(case.path, case.whole),
    by_build_id=lambda case: case.put(case.root / "usr/lib/debug" / case.by_id),
    beside=lambda case: case.put(case.link()),
    in_dot_debug=lambda case: case.put(case.path.parent / ".debug" / case.link().name),
    by_checksum=lambda case: case.put(drop_build_id(case)),
    embedded=lambda case: embed(case, lzma.compress(case.debug, preset=0)),
    dir_build_id=lambda case: case.put(case.debug_dir / case.by_id),
    dir_link=lambda case: case.put(case.debug_dir / case.link().name),
    dir_copy=lambda case: case.put(case.debug_dir / case.name, case.whole),
)
UNNAMED.update(
    stripped=lambda case: None,
    other_build=lambda case: case.put(case.link(), case.other_debug),
    dir_other=lambda case: case.put(case.debug_dir / case.by_id, case.other_debug),
    other_checksum=lambda case: case.put(drop_build_id(case), case.debug + b"\0"),
    cut_embedded=lambda case: embed(case, lzma.compress(case.debug, preset=0)[:-40]),
    fifo=lambda case: os.mkfifo(case.link()),
    device=lambda case: os.mknod(case.link(), stat.S_IFCHR | 0o666, os.makedev(1, 5)),
    loop=lambda case: case.link().symlink_to(case.beside.name),
    leased=lambda case: case.watch(case.put(case.link())),
    endless=lambda case: os.truncate(case.put(drop_build_id(case)), 1 << 40),
)


@case_of(NAMED)
def link_in_root(case):
    case.link().symlink_to("/elsewhere")
    case.put(case.root / "elsewhere")


@case_of(NAMED)
def of_its_group(case):
    os.chown(case.put(case.link()), 0, PROJECT)
    case.beside.chmod(0o640)


@case_of(UNNAMED)
def link_to_host(case):
    case.link().symlink_to(case.outside)
    case.watch(case.outside)


@case_of(UNNAMED)
def link_upwards(case):
    case.link().symlink_to(f"../../{case.outside.name}")
    case.watch(case.outside)


@case_of(UNNAMED)
def only_for_root(case):
    case.put(case.link()).chmod(0o640)
    case.watch(case.beside)


@case_of(UNNAMED)
def in_roots_home(case):
    case.link().symlink_to("/root/secret")
    case.watch(case.put(case.root / "root/secret"))
    (case.root / "root").chmod(0o700)


@case_of(UNNAMED)
def many_sections(case):
    (headers,) = struct.unpack_from("Q", case.debug, 0x28)
    make_sparse(case.put(case.link()), 0x3C, "H", 0)
    make_sparse(case.beside, headers + 0x20, "Q", 1 << 20)


@case_of(UNNAMED)
def huge_names(case):
    headers, names = struct.unpack_from("Q14xH", case.debug, 0x28)
    make_sparse(case.put(case.link()), headers + names * 64 + 0x20, "Q", 1 << 25)


class Debuginfod(http.server.ThreadingHTTPServer):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            status, body = self.server.files.get(self.path, (404, b""))
            self.send_response(status)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.files, self.asked, self.connections = {}, [], 0
        self.environment = {
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{self.server_port}",
            "DEBUGINFOD_CACHE_PATH": folder / "cache",
        }

    def verify_request(self, request, address):
        self.connections += 1
        return True

    def offer(self, case, content):
        self.files[f"/buildid/{case.id}/debuginfo"] = 200, content


@contextlib.contextmanager
def setting(folder, names):
    """The cases, which are not started yet, and a server that has nothing yet."""
    with contextlib.ExitStack() as stack:
        stack.callback(os.umask, os.umask(0o022))
        server = stack.enter_context(Debuginfod(folder))
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        stack.callback(server.shutdown)
        yield {n: stack.enter_context(contextlib.closing(Case(folder, n))) for n in names}, server


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    with setting(folder, [*NAMED, *UNNAMED]) as (cases, server):
        for name, arrange in (NAMED | UNNAMED).items():
            arrange(cases[name])
            server.offer(cases[name].start(), cases[name].debug)
        cases["unstripped"].path.unlink()
        options = "--debug-dir", folder / "debug"
        yield cases, server, sample(folder, cases.values(), "own", *options, env=server.environment)


@pytest.mark.parametrize("name", NAMED)
def test_a_name_is_found(files, name):
    assert FUNCTION in files[0][name].leaves


@pytest.mark.parametrize("name", UNNAMED)
def test_a_wrong_or_unsafe_file_gives_only_the_functions_place(files, name):
    case = files[0][name]
    assert FUNCTION not in case.leaves
    assert f"{name}+{function_start():#x}" in case.leaves
    assert not case.lease or case.was_opened() == (name == "leased")


def test_a_mismatch_is_explained(files):
    cases, _, recording = files
    assert f"{cases['dir_other'].by_id} gives no names, because it is not from" in recording.stderr


def test_nothing_is_fetched_unasked(files):
    assert files[1].connections == 0


def test_debuginfod_is_asked_only_for_what_is_missing(tmp_path):
    with setting(tmp_path, ["served", "wrong", "absent", "local"]) as (cases, server):
        served, wrong, absent, local = cases.values()
        server.offer(served, served.debug)
        server.offer(wrong, wrong.other_debug)
        local.put(local.link())
        started = [case.start() for case in cases.values()]
        recording = sample(tmp_path, started, "own", "--debuginfod", env=server.environment)
    assert [case for case in started if FUNCTION in case.leaves] == [served, local]
    assert [case for case in started if case.id in str(server.asked)] == [served, wrong, absent]
    assert "the file from debuginfod gives no names" in recording.stderr
    assert "debuginfod failed" not in recording.stderr


def test_a_debuginfod_that_refuses_is_given_up(tmp_path):
    with setting(tmp_path, ["first", "second"]) as (cases, server), socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        urls = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        started = [case.start() for case in cases.values()]
        recording = sample(tmp_path, started, "own", "--debuginfod", env=server.environment | urls)
    assert recording.stderr.count("debuginfod failed: Connection refused") == 1


@pytest.mark.parametrize(
    "options, remedy",
    [
        (["--debuginfod"], "set DEBUGINFOD_URLS"),
        (["--debug-dir", "missing"], "No such file"),
        (["--debug-dir", __file__], "Not a directory"),
    ],
)
def test_options_that_cannot_work_are_refused(tmp_path, options, remedy):
    result = run(*options, "--", "/bin/true", check=False, env={}, cwd=tmp_path)
    assert result.returncode == 2 and remedy in result.stderr
    assert not list(tmp_path.iterdir())


def write_map(case, path=None, owner=NOBODY):
    lines = b"70000000 a stale\nnonsense\n0x70000000 a jit;\x1b[2J\xff 1\n"
    os.chown(case.put(path or case.map, lines), owner, owner)
    return path or case.map


MAPS_READ.update(own=write_map, contained=write_map, roots=lambda case: write_map(case, owner=0))
MAPS_REFUSED.update(
    anothers=lambda case: case.watch(write_map(case, owner=PROJECT)),
    secret=lambda case: write_map(case, owner=0).chmod(0o600),
    symbolic=lambda case: case.map.symlink_to(write_map(case, case.root / "tmp/other").name),
    hard=lambda case: os.link(write_map(case, case.root / "other"), case.map),
    fifo=lambda case: os.mkfifo(case.map),
    old=lambda case: os.utime(write_map(case), (1, 1)),
)


@pytest.mark.guest
def test_only_a_process_own_perf_map_is_read(tmp_path):
    with setting(tmp_path, [*MAPS_READ, *MAPS_REFUSED]) as (cases, _):
        for name, arrange in (MAPS_READ | MAPS_REFUSED).items():
            wrapper = ["unshare", "--pid", "--fork"] if name == "contained" else []
            case = cases[name].start(*wrapper)
            case.map = case.root / f"tmp/perf-{1 if wrapper else case.pid}.map"
            arrange(case)
        recording = sample(tmp_path, cases.values(), "generated")
        assert not cases["anothers"].was_opened()
    names = {name: {leaf for leaf in case.leaves if "jit" in leaf} for name, case in cases.items()}
    assert names == {
        **dict.fromkeys(MAPS_READ, {"jit:\\x1b[2J\ufffd_1"}),
        **dict.fromkeys(MAPS_REFUSED, set()),
    }
    assert "has no names, because its /tmp/perf-" in str(recording.report)
