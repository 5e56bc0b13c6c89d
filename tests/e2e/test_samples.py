"""On-CPU samples, of programs that have no frame pointers."""

import collections
import concurrent.futures
import contextlib
import ctypes
import functools
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE, ROOT, build, build_go, report, run, wait_until

RATE = 1999
FLAGS = ("-fomit-frame-pointer", "-fno-pie", "-no-pie")
GUESSED, TOO_DEEP = "[callers guessed]", "[stack too deep]"


def program(*flags):
    return build("sampled.c", *FLAGS, *flags)


def plugin(name, ballast):
    flags = ("-shared", "-fPIC", f"-DNAME={name}", f"-DBALLAST={ballast}")
    return build("sampled_plugin.c", *flags, name=f"{name}.so")


def stacks_of(folder, with_kernel=False):
    """Counts of stacks, each a tuple that starts at its outermost frame."""
    stacks = collections.Counter()
    for line in run("export", folder, "--format", "folded", "-o", "-").stdout.splitlines():
        path, count = line.rsplit(" ", 1)
        frames = path.split(";")[1:]
        stacks[tuple(f for f in frames if with_kernel or not f.endswith("_[k]"))] += int(count)
    return stacks


def count(stacks, pattern):
    """Of the samples that match from their outermost frame on, with ";" between frames."""
    return sum(n for stack, n in stacks.items() if re.match(pattern, ";".join(stack)))


def from_main(path):
    """libc has two frames here, whose names depend on its debug file."""
    return f"_start;[^;[]+;[^;[]+;main;{path}(;|$)"


def assert_whole(stacks, function, path, least=30):
    """Nearly every sample that has the function has that path, and there are enough of them."""
    wanted = count(stacks, path)
    assert wanted >= max(least, 0.97 * count(stacks, f"(.*;)?{function}(;|$)")), stacks


@functools.cache
def thread_roots():
    """What the first frame of a thread may be called. libgcc's unwinder says where it is."""
    libc, frames = ctypes.CDLL(None), (ctypes.c_uint64 * 256)()
    depth = concurrent.futures.ThreadPoolExecutor().submit(libc.backtrace, frames, 256).result()
    base = re.search(r"^(\w+)-.*/libc\.so\.6$", Path("/proc/self/maps").read_text(), re.M)[1]
    end = frames[depth - 1] - int(base, 16)
    unnamed = {f"libc.so.6+{address:#x}" for address in range(end - 48, end)}
    return {"clone", "__clone", "clone3", "__clone3", *unnamed}


def rooted_share(stacks):
    roots = {"_start", *thread_roots()}
    whole = sum(n for stack, n in stacks.items() if stack[0] in roots and GUESSED not in stack)
    print(f"{whole} of {stacks.total()} samples reach the root")
    return whole / stacks.total()


@contextlib.contextmanager
def held_up(recording):
    """What happens meanwhile is unwound only when it is all over."""
    recording.process.send_signal(signal.SIGSTOP)
    tasks = Path(f"/proc/{recording.process.pid}/task")
    wait_until(lambda: all("(stopped)" in path.read_text() for path in tasks.glob("*/status")))
    yield
    recording.process.send_signal(signal.SIGCONT)


@pytest.fixture
def sampling(record):
    def begin(target, *options, rate=RATE):
        options = ("--sources", "samples", "--sample-rate", rate, "--format", "none", *options)
        return record("--pid", target.pid, *options)

    return begin


@pytest.fixture
def sample(sampling):
    """sample(target, *commands) gives the stacks of those commands."""

    def take(target, *commands, options=(), **reading):
        recording = sampling(target, *options)
        for command in commands:
            target.ask(command)
        return stacks_of(recording.stop().folder, **reading)

    return take


def test_call_paths_have_their_true_shares(start, sample):
    stacks = sample(start(program()), "paths 600")
    shares = {"roomy;shared;spin": 0.6, "realigned;shared;spin": 0.3, "spin": 0.1}
    for path, share in shares.items():
        found = count(stacks, from_main(f"paths;{path}")) / stacks.total()
        assert found == pytest.approx(share, abs=0.06), stacks
    assert rooted_share(stacks) >= 0.99


@pytest.mark.parametrize(("options", "rate"), [((), 99), (("--sample-rate", 499), 499)])
def test_the_rate(start, record, options, rate):
    target = start(program())
    recording = record("--pid", target.pid, "--format", "none", *options)
    target.ask("threads 500")
    stacks = stacks_of(recording.stop().folder)
    assert 0.5 < count(stacks, ".*;thread_body;shared;spin") / (rate / 2) < 2
    assert {stack[0] for stack in stacks if "thread_body" in stack} <= thread_roots()
    assert recording.source("samples")["status"] == "ok"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--sample-rate", 0), "--sample-rate"),
        (("--sample-rate", 10001), "give 10000 or less"),
        (("--sample-rate", 9, "--sources", "-samples"), "turns off samples"),
    ],
)
def test_a_rate_that_makes_no_sense(tmp_path, options, message):
    result = run(*options, "-o", tmp_path / "out", "--", "true", check=False)
    assert result.returncode == 2 and message in result.stderr


@pytest.mark.guest
def test_signal_handlers_and_the_kernel(start, sampling):
    target = start(program())
    recording = sampling(target, rate=199)
    for command in ("signalled", "signalled_aside", "zeros"):
        target.ask(f"{command} 200")
    stacks = stacks_of(recording.stop().folder, with_kernel=True)
    for command in ("signalled", "signalled_aside"):
        path = from_main(f"{command};interrupted;(raise|gsignal);[^[]*;handler;spin")
        assert count(stacks, path) >= 10, stacks
    assert count(stacks, from_main(r"zeros;\w*read;entry_SYSCALL.*;read_zero_\[k]")) >= 10, stacks
    assert count(stacks, "_start;") >= 0.95 * stacks.total(), stacks


def test_every_moment_of_a_signal(start, sample):
    stacks = sample(start(program()), "signal_storm 300")
    assert count(stacks, from_main("signal_storm")) >= 0.97 * stacks.total(), stacks


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_stubs_and_the_vdso(start, sample, linker):
    stacks = sample(start(program(f"-fuse-ld={linker}")), "stubs 50", "clocks 50")
    assert_whole(stacks, "getppid@plt", from_main("stubs;getppid@plt"))
    assert count(stacks, from_main(r"clocks;\w*clock_gettime;[^;]*(clock_gettime|vdso).*")) >= 30
    assert rooted_share(stacks) >= 0.97


def test_a_static_program_with_no_search_table(start, sample):
    stacks = sample(start(program("-static", "-Wl,--no-eh-frame-hdr")), "paths 100")
    assert_whole(stacks, "roomy", from_main("paths;roomy;shared;spin"))


def test_a_stack_that_is_not_whole_says_so(start, sampling):
    target = start(program())
    recording = sampling(target, rate=499)
    for command in ("deep 500", "deep 2000", "tall 200", "tall 1000", "fiber 100"):
        target.ask(command)
    stacks = stacks_of(recording.stop().folder)
    for path in (
        from_main("deep;(descend;){500}spin"),
        from_main("tall;(descend;){20}spin"),
        re.escape(TOO_DEEP) + ";(descend;){1000,1024}spin",
        re.escape(TOO_DEEP) + ";(descend;){24,27}spin",
        r"\[no unwind information];[^;]+;fiber_body;spin",
    ):
        assert count(stacks, path) >= 10, path
    assert all(stack[0] == "_start" or stack[0].startswith("[") for stack in stacks)


@pytest.mark.guest
def test_what_lies_above_a_fibers_stack_is_not_read(start, sampling):
    """To read a device's registers may act on it. The processor marks each page that is read."""
    target = start(program())
    assert int(target.ask("fiber_under_device 0")) == 0
    Path(f"/proc/{target.pid}/clear_refs").write_text("1")
    recording = sampling(target, rate=199)
    target.ask("fiber_under_device 200")
    assert count(stacks_of(recording.stop().folder), ".*;fiber_body;spin") >= 10
    maps = Path(f"/proc/{target.pid}/smaps").read_text()
    assert re.search(r"memfd:device.*?Referenced: +(\d+)", maps, re.S)[1] == "0"


def test_generated_code(start, sample):
    stacks = sample(start(program()), "jit_framed 50", "jit_bare 50")
    assert count(stacks, from_main(r"jit_framed;generated;\[generated code]")) >= 30, stacks
    assert (
        count(stacks, from_main(r"jit_bare;generated;\[callers guessed];\[generated code]")) >= 30
    )


def test_generated_code_that_keeps_its_callers_frame_pointer(start, sample):
    """Following that would leave `generated` out, and not say so."""
    stacks = sample(start(program("-fno-omit-frame-pointer")), "jit_leaf 50")
    assert_whole(stacks, r"\[generated code]", from_main(r"jit_leaf;generated;\[callers guessed]"))


def test_threads_as_they_begin(start, sample):
    stacks = sample(start(program()), "clones 3000")
    assert count(stacks, from_main("clones;threads;pthread_create")) > 10, stacks
    del stacks[("[thread exiting]",)]
    assert rooted_share(stacks) >= 0.99, stacks


def test_go(start, sample):
    stacks = sample(start(build_go("sampled_goroutines.go")), "500")
    assert_whole(stacks, "main.spin", r"runtime.goexit[^;]*;main.main.[^;]+;main.work;main.spin")


def test_through_our_own_probes(start, sample):
    stacks = sample(start(program()), "probed 200", options=("--func", "timed_*"))
    assert_whole(stacks, "timed_leaf", from_main("probed;timed_open;timed_outer;timed_leaf"))
    assert count(stacks, from_main("probed")) >= 0.97 * stacks.total(), stacks


def test_two_libraries_that_came_and_went_at_one_address(start, sampling):
    target = start(program(), plugin("first", 200), "first", plugin("second", 3000), "second")
    recording = sampling(target)
    with held_up(recording):
        assert target.ask("plugin 1") == target.ask("plugin 2")
    stacks = stacks_of(recording.stop().folder)
    for name in ("first", "second"):
        assert_whole(stacks, name, from_main(f"plugin;{name}"))


def test_a_library_that_was_overwritten_gives_no_wrong_names(start, sampling, tmp_path):
    library = Path(shutil.copy(plugin("first", 200), tmp_path / "plugin.so"))
    target = start(program(), library, "first")
    recording = sampling(target)
    target.ask("plugin 1")
    wait_until(lambda: b"/plugin.so" in (recording.folder / "capture.ebprof").read_bytes())
    library.write_bytes(plugin("other", 200).read_bytes())
    stacks = stacks_of(recording.stop().folder)
    assert count(stacks, ".*;other") == 0 and count(stacks, r".*;plugin\.so\+0x") >= 30, stacks
    assert "plugin.so was overwritten" in recording.source("samples")["reason"]


def test_a_damaged_eh_frame(start, sample, tmp_path):
    library = shutil.copy(plugin("first", 200), tmp_path)
    sections = subprocess.check_output(["readelf", "-SW", library], text=True)
    offset, size = re.search(r"\.eh_frame +\w+ +\w+ (\w+) (\w+)", sections).groups()
    with open(library, "r+b") as file:
        file.seek(int(offset, 16))
        file.write(b"\x85" * int(size, 16))
    stacks = sample(start(program(), library, "first"), "plugin 1")
    assert_whole(stacks, "first", from_main(r"plugin;(.+;)?\[callers guessed];first"))


def test_children_that_ended_in_a_mount_namespace(start, sampling, tmp_path):
    """On the host, the path of the program that they run names another."""
    folder = tmp_path / "inside"
    folder.mkdir()
    shutil.copy("/bin/true", folder / "child")
    script = 'mount -t tmpfs none "$1" && cp "$0" "$1/child" && exec "$0" "$1/child"'
    target = start("unshare", "--mount", "sh", "-c", script, program(), folder)
    recording = sampling(target)
    target.ask("paths 1")
    with held_up(recording):
        target.ask("forks 10")
        target.ask("execs 10")
    stacks = stacks_of(recording.stop().folder)
    assert count(stacks, from_main("forks;shared;spin")) >= 30, stacks
    assert count(stacks, from_main("execs;spin")) >= 20, stacks
    assert_whole(stacks, "briefly", from_main("briefly;spin"))


def test_a_command_from_its_start(tmp_path):
    options = ("--sample-rate", RATE, "--format", "none", "-o", tmp_path / "out")
    run(*options, "--", "sh", "-c", 'exec "$0"', program(), input="paths 100\n")
    assert_whole(stacks_of(tmp_path / "out"), "roomy", from_main("paths;roomy;shared;spin"))


def test_lost_samples_are_counted(start, sampling):
    target = start(program())
    recording = sampling(target)
    with held_up(recording):
        for _ in range(5):
            target.ask("tall 200")
    kept = stacks_of(recording.stop().folder).total()
    source = recording.source("samples")
    assert source["lost"] > kept
    assert 0.7 < (kept + source["lost"]) / (RATE / 2) < 2


def test_it_recovers_from_a_flood_of_mappings(start, sampling):
    target = start(program())
    recording = sampling(target)
    with held_up(recording):
        target.ask("remaps 20000")
        target.ask("secret 30")
    target.ask("paths 500")
    stacks = stacks_of(recording.stop().folder)
    assert "faster than ebprof could follow" in recording.source("samples")["reason"]
    assert count(stacks, r"\[unknown code]$") >= 20, stacks
    assert count(stacks, from_main("paths")) >= 100


def test_no_stack_memory_reaches_the_capture(start, sampling):
    target = start(program())
    recording = sampling(target)
    target.ask("secret 50")
    assert count(stacks_of(recording.stop().folder), from_main("secret;spin")) >= 30
    assert b"S" * 8 not in (recording.folder / "capture.ebprof").read_bytes()


def test_a_killed_recording_keeps_addresses(start, sampling):
    target = start(program())
    recording = sampling(target)
    capture = recording.folder / "capture.ebprof"
    wait_until(lambda: target.ask("secret 20") and b"/libc.so.6" in capture.read_bytes())
    target.ask("secret 200")
    recording.kill()
    assert report(capture)["truncated"]
    assert count(stacks_of(capture), r"sampled\+0x\w+;libc\.so\.6\+0x") >= 1


def test_a_capture_of_format_1():
    stacks = stacks_of(ROOT / "tests/data/format-1-samples.ebprof", with_kernel=True)
    assert stacks.total() == 49
    assert count(stacks, from_main("paths;roomy;shared;spin")) == 15
    assert count(stacks, from_main(r"zeros;read;.*_\[k]")) == 6
    assert count(stacks, from_main(r"jit_bare;generated;\[callers guessed]")) == 4
    assert count(stacks, r"\[no unwind information];libc\.so\.6\+0x") == 6


PYTHON_WORK = """
import hashlib, json, re, sys, threading, time, zlib

def work():
    while time.thread_time() < 0.5:
        text = json.dumps([{"key": str(n), "value": n * 1.5} for n in range(300)])
        json.loads(text), re.findall(r"\\d+", text), sorted(text, key=lambda letter: -ord(letter))
        zlib.compress(hashlib.sha256(text.encode() * 20).digest() + text.encode())
        open("/proc/self/stat").read()

print("ready", flush=True)
input()
thread = threading.Thread(target=work)
thread.start(), work(), thread.join()
print("done", flush=True)
input()
"""


def test_debians_python(start, sample):
    stacks = sample(start("/usr/bin/python3", "-c", PYTHON_WORK), "go")
    assert stacks.total() > 500 and rooted_share(stacks) >= 0.99, stacks
    assert count(stacks, "_start;") > 100 and count(stacks, "(?!_start;)") > 100


def test_names_that_do_not_fit_in_max_size_are_left_out(start, sampling):
    target = start("/usr/bin/python3", "-c", PYTHON_WORK.replace("< 0.5", "< 60"))
    recording = sampling(target, "--max-size", "64K", rate=499)
    target.tell("go")
    assert "--max-size" in recording.wait().stderr
    assert stacks_of(recording.folder).total() >= 30
    assert "no room for all the names" in recording.source("samples")["reason"]


def test_debians_redis(sampling, tmp_path):
    socket = tmp_path / "socket"
    options = ["--port", "0", "--unixsocket", socket.name, "--save", ""]
    with subprocess.Popen(
        ["redis-server", *options], cwd=tmp_path, stdout=subprocess.PIPE
    ) as server:
        try:
            wait_until(socket.exists)
            recording = sampling(server)
            load = ["redis-benchmark", "-s", socket.name, "-n", "30000", "-P", "8", "-r", "9999"]
            load += ["-t", "set,get,lpush,zadd,lrange_100"]
            subprocess.run(load, cwd=tmp_path, check=True, capture_output=True, timeout=PATIENCE)
            stacks = stacks_of(recording.stop().folder)
        finally:
            server.kill()
    assert stacks.total() > 300 and rooted_share(stacks) >= 0.99, stacks
    assert count(stacks, from_main("aeMain;.*processCommand")) > 30
