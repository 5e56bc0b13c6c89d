"""A merge corrects the hosts' clocks, and the truth is within the uncertainty that it states."""

import itertools
import json
import random
import signal
import struct
import sys
import time

import pytest
from chrome_traces import span
from cluster import boot_start, cluster
from harness import PROGRAMS, ROOT, report, run, wait_until
from network import two_hosts

US, MS, S = 10**3, 10**6, 10**9
BASE = 1_800_000_000 * S
folders = itertools.count()


@pytest.fixture
def merge(tmp_path):
    def run_merge(*arguments):
        folder = tmp_path / f"merged{next(folders)}"
        printed = run("merge", *arguments, "--format", "none", "-o", folder).stdout
        return report(folder) | dict(printed=printed, folder=folder)

    return run_merge


def errors(result, starts):
    """How far each input is from its true place against the first."""
    parts = result["merged"]
    return [
        part["start_ns"] - parts[0]["start_ns"] - (start - starts[0])
        for part, start in zip(parts, starts, strict=False)
    ]


def assert_aligned(result, starts, method, within):
    for part, error in list(zip(result["merged"], errors(result, starts), strict=True))[1:]:
        assert part["aligned_by"] == method, result["warnings"]
        assert abs(error) <= min(part["uncertainty_ns"], within)
    assert not warned(result, "clock")


def assert_left_alone(result):
    for part in result["merged"][1:]:
        assert (part["aligned_by"], part["correction_ns"]) == ("wall_clock", 0)
        assert part["uncertainty_ns"] is None


def warned(result, words):
    return any(words in warning for warning in result["warnings"])


@pytest.fixture
def chain(tmp_path, start):
    """Nodes and their pids. The middle echoes for the first, and takes a stream through NAT."""

    def end(node, *arguments):
        program = sys.executable, "-IS", PROGRAMS / "exchange.py"
        return start(*node.command(*program, *arguments)).pid

    with cluster(tmp_path, 0, 47.3, -9.6) as nodes:
        middle = nodes[1].address
        rule = f"type nat hook output priority -100; tcp dport 7002 dnat to {middle}:7001;"
        nodes[2].run("nft", "-f", "-", input=f"table ip nat {{ chain out {{ {rule} }}; }}\n")
        echo = end(nodes[1], middle, 7000, "listen", "echo")
        sink = end(nodes[1], middle, 7001, "listen", "stream")
        first = end(nodes[0], middle, 7000, "connect", "echo")
        last = end(nodes[2], "10.77.0.99", 7002, "connect", "stream")
        yield list(zip(nodes, (first, f"{echo},{sink}", last), strict=True))


@pytest.fixture
def record_all(record):
    def record_hosts(hosts, seconds, *options):
        options = "--sources", "net", "--format", "none", *options
        recordings = [
            record("--pid", pids, *options, within=node.command()) for node, pids in hosts
        ]
        time.sleep(seconds)
        return recordings

    return record_hosts


def test_tcp_aligns_a_chain_of_real_hosts(chain, record_all, merge):
    inputs = [recording.stop().folder for recording in record_all(chain, 1.2)]
    inputs.append(record_all(chain[2:], 0)[0].stop().folder)
    starts = list(map(boot_start, inputs))

    result = merge(*inputs[:3])
    assert_aligned(result, starts, "tcp", 200 * US)
    assert result["merged"][1]["correction_ns"] == pytest.approx(-47.3 * S, abs=5 * MS)
    assert "TCP, to 1: moved -47.3 s" in result["printed"]

    later = merge(*inputs)
    assert later["merged"][3]["aligned_by"] == "boot_clock"
    assert abs(errors(later, starts)[3]) <= later["merged"][3]["uncertainty_ns"] < 5 * MS

    assert_left_alone(merge(inputs[0], inputs[2]))
    plain = merge(*inputs[:3], "--refine", "none")
    assert_left_alone(plain)
    assert warned(plain, "only the hosts' wall clocks place inputs 2, 3")
    told = merge(*inputs[:2], "--offset", "2=-47s")
    assert errors(told, starts)[1] == pytest.approx(0.3 * S, abs=5 * MS)


def timed_segments(capture):
    """The ids of those that were sent, and of those that were received."""
    data, at, sides = capture.read_bytes(), 16, (set(), set())
    while at < len(data):
        if data.startswith(b"CHNK", at):
            at += 24
            continue
        size, source, kind = struct.unpack_from("<I4xBB", data, at)
        if (size >> 30, source, kind) == (0, 6, 4):
            sent, received = struct.unpack_from("<II", data, at + 24)
            for n in range(sent + received):
                sides[n >= sent].add(struct.unpack_from("<Q", data, at + 32 + 16 * n))
        at += 8 + (size % (1 << 30) + 7) // 8 * 8
    return sides


def test_both_ends_time_the_same_data_however_it_is_cut_up(start, record):
    """It is sent in lumps of 64 KB and arrives in packets. Nobody else's is timed."""
    with two_hosts() as hosts:
        hosts[0].run("ethtool", "-K", "wire", "tso", "off")
        program = sys.executable, "-IS", PROGRAMS / "exchange.py", hosts[1].address
        ends = [
            start(*host.command(*program, port, role, manner)).pid
            for port, manner in ((7000, "lumps"), (7001, "echo"))
            for host, role in ((hosts[1], "listen"), (hosts[0], "connect"))
        ]
        options = "--sources", "net", "--format", "none", "--duration", "1s"
        folder = record("--pid", f"{ends[0]},{ends[1]}", *options).wait().folder
    sent, received = timed_segments(folder / "capture.ebprof")
    # The acknowledgements alone would make up to a half.
    assert len(sent & received) > 0.55 * len(sent)
    assert len(sent) <= 2 * 4 * 12


def test_flight_recorders_keep_their_segments(chain, record_all, merge):
    recordings = record_all(chain[:2], 2.5, "--flight-recorder", "1500ms")
    for recording in recordings:
        recording.process.send_signal(signal.SIGUSR1)
    for recording in recordings:
        wait_until(lambda folder=recording.folder: list(folder.glob("*/capture.ebprof")))
    inputs = [min(recording.stop().folder.glob("*/capture.ebprof")) for recording in recordings]
    assert_aligned(merge(*inputs), list(map(boot_start, inputs)), "tcp", 200 * US)


def test_kept_captures_of_two_hosts_are_aligned_by_their_segments(merge):
    inputs = [ROOT / f"tests/data/format-1-segments-{end}.ebprof" for end in "ab"]
    assert_aligned(merge(*inputs), list(map(boot_start, inputs)), "tcp", 20 * US)


def test_a_kept_merge_has_its_correction():
    part = report(ROOT / "tests/data/format-1-merged-hosts.ebprof")["merged"][1]
    assert part["aligned_by"] == "tcp"
    assert part["correction_ns"] == pytest.approx(-5 * S, abs=100 * US)
    assert 0 < part["uncertainty_ns"] < 100 * US


def job(seed, ranks=3, steps=120, jitter=2 * MS, noise=40 * US, late=1, sizes=(4096,), **more):
    """Each rank's (step, bytes, start, end) in true time. `work` seeds a part that runs share."""
    chance, work = random.Random(seed), random.Random(more.get("work"))
    free, calls = [0] * ranks, [[] for _ in range(ranks)]
    for step, size in itertools.product(range(steps), sizes):
        shared = work.uniform(0, 8 * MS) * ("work" in more)
        starts = [
            time + 3 * MS + 10 * MS * (rank == late) + shared + chance.uniform(0, jitter)
            for rank, time in enumerate(free)
        ]
        free = [max(starts) + 300 * US + chance.uniform(0, noise) for _ in starts]
        for rank in range(ranks):
            calls[rank].append((step, size, round(starts[rank]), round(free[rank])))
    return calls


@pytest.fixture
def save(tmp_path):
    def save_trace(rank, calls, lead, drift=0, numbered=False, **args):
        """A PyTorch trace of a host whose clock is ahead by `lead`. Also gives its true start."""

        def timed(name, start, end, **more):
            start, end = (round(time * (1 + drift)) / US for time in (start, end))
            return span(name, start, end - start, "user_annotation", **more)

        events = [
            timed("gloo:all_reduce", start, end, tid=2, bytes=size, **args)
            for _, size, start, end in calls
        ]
        for step, own in itertools.groupby(calls if numbered else (), lambda call: call[0]):
            own = list(own)
            events.append(timed(f"ProfilerStep#{step}", own[0][2], own[-1][3]))
        path = tmp_path / f"trace{next(folders)}.json"
        identity = dict(rank=rank, world_size=64)
        header = dict(schemaVersion=1, distributedInfo=identity, host_name=f"node{rank}")
        path.write_text(
            json.dumps(header | dict(baseTimeNanoseconds=BASE + round(lead), traceEvents=events))
        )
        return path, calls[0][2]

    return save_trace


def save_job(save, calls, lead=7 * S, stagger=9, drift=0, **options):
    saved = [
        save(rank, own[rank % 4 * stagger :], lead * rank * (-1) ** rank, drift * rank, **options)
        for rank, own in enumerate(calls)
    ]
    return zip(*saved, strict=True)


@pytest.mark.parametrize(
    "options",
    [dict(), dict(late=None), dict(late=0), dict(sizes=(8, 8, 8, 64), steps=30), dict(ranks=40)],
    ids=str,
)
def test_collectives_align_traces_by_the_jitter_that_ranks_share(merge, save, options):
    for seed in range(1 if "ranks" in options else 4):
        paths, starts = save_job(save, job(seed, **options))
        assert_aligned(merge(*paths), starts, "collectives", 100 * US)
    assert_left_alone(merge(*paths, "--refine", "tcp"))


def test_collectives_show_drift(merge, save):
    paths, starts = save_job(save, job(1, steps=1000), drift=60e-6)
    result = merge(*paths)
    assert_aligned(result, starts, "collectives", 100 * US)
    drifts = [part["drift_ppm"] for part in result["merged"]]
    assert drifts == pytest.approx([0, -60, -120], abs=5)


def test_a_lost_collective_does_not_mislead(merge, save):
    calls = job(2, steps=900)
    del calls[2][500]
    paths, starts = save_job(save, calls)
    assert_aligned(merge(*paths), starts, "collectives", 100 * US)


def test_a_job_without_jitter_is_ambiguous_unless_steps_and_wall_clocks_agree(merge, save):
    calls = job(3, jitter=0, noise=0)
    result = merge(*next(save_job(save, calls, lead=200 * MS)))
    assert_left_alone(result)
    assert warned(result, "nothing shows which is which")

    paths, starts = save_job(save, calls, lead=200 * MS, numbered=True)
    assert_aligned(merge(*paths), starts, "collectives", 10 * US)

    result = merge(*next(save_job(save, calls[:2], lead=60 * S, numbered=True)))
    assert_left_alone(result)
    assert warned(result, "it belongs 60.000000s later")


def test_a_few_numbered_steps_correct_clocks_that_are_nearly_right(merge, save):
    paths, starts = save_job(save, job(4, steps=3), lead=20 * MS, stagger=0, numbered=True)
    assert_aligned(merge(*paths), starts, "collectives", 100 * US)


@pytest.mark.parametrize(
    "options",
    [dict(), dict(sizes=(8, 8, 8, 64), steps=30), dict(work=7, jitter=100 * US, noise=5 * US)],
    ids=str,
)
def test_two_runs_are_not_laid_over_each_other(merge, save, options):
    """Not even with the same step numbers, and the same data to make the same steps long."""
    runs = [job(seed, ranks=12, **options) for seed in range(12)]
    saved = [save(n, calls[n], n * 30 * S, numbered=True) for n, calls in enumerate(runs)]
    assert_left_alone(merge(*(path for path, _ in saved)))


def test_windows_that_do_not_overlap_are_not_made_to(merge, save):
    calls = job(5, steps=300)
    assert_left_alone(merge(save(0, calls[0][:140], 0)[0], save(1, calls[1][160:], S)[0]))


def test_collectives_of_smaller_groups_are_not_used(merge, save):
    assert_left_alone(merge(*next(save_job(save, job(6), ranks=8))))
    paths, starts = save_job(save, job(6), ranks=64)
    result = merge(*paths)
    assert_aligned(result, starts, "collectives", 100 * US)
    assert not warned(result, "separate groups")


def test_a_move_by_collectives_of_an_unknown_group_is_not_trusted_in_silence(merge, save):
    """Two stages of a pipeline, of which the second reduces 2 ms after the first."""
    calls = job(7, ranks=2)
    calls[1] = [(step, size, start + 2 * MS, end + 2 * MS) for step, size, start, end in calls[1]]
    assert warned(merge(*next(save_job(save, calls, lead=0))), "separate groups")


@pytest.mark.parametrize("value", ["ntp", "", "none,tcp"])
def test_refine_names_its_choices(tmp_path, value):
    kept = ROOT / "tests/data/format-1.ebprof"
    done = run("merge", kept, "--refine", value, "-o", tmp_path / "out", check=False)
    assert done.returncode == 2 and "--refine" in done.stderr
