"""An XSpace for each rank and host."""

import contextlib
import json
from pathlib import Path

import made_up_xspace as made_up
import pytest
import readers
import viewers
from harness import report, run

DATA = Path(__file__).parents[1] / "data"
HOSTS = {0: "alpha", 1: "alpha", 2: "beta"}
NAMES = ["alpha", "alpha_rank1", "beta"]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Three of PyTorch's traces. The first two ranks share a GPU."""
    folder = tmp_path_factory.mktemp("job")
    for rank, host in HOSTS.items():
        trace = json.loads((DATA / "made-up-pytorch.json").read_text())
        for event in trace["traceEvents"]:
            event |= {key: 77 + rank for key in ("pid", "tid") if event.get(key) == 77}
            if event["name"] == "gemm":
                event["name"] = f"gemm{rank}"
        trace |= dict(distributedInfo=dict(rank=rank), host_name=host)
        (folder / f"{rank}.json").write_text(json.dumps(trace))
    run("merge", *(folder / f"{rank}.json" for rank in HOSTS), "-o", folder / "out")
    return folder / "out"


def by_name(folder):
    return {path.name.removesuffix(".xplane.pb"): path for path in readers.xspace_files(folder)}


def kernels(*paths):
    return sorted(e.name for e in readers.read_xspace(*paths).events if e.cat == "kernel")


def test_each_rank_has_its_own_file_and_its_own_steps_on_a_shared_gpu(job):
    files = by_name(job)
    assert sorted(files) == NAMES
    for rank, name in enumerate(NAMES):
        space = readers.parse_xspace(files[name])
        assert space.hostnames == [name]
        assert kernels(files[name]) == [f"gemm{rank}"] * 2
        steps = [line for plane in space.planes for line in plane.lines if line.name == "Steps"]
        assert [len(line.events) for line in steps] == [2]
        assert report(files[name])["host"] == HOSTS[rank]


def test_one_named_file_holds_what_the_ranks_files_do_together(job, tmp_path):
    whole = tmp_path / "all.xplane.pb"
    run("export", job, "--format", "xspace", "-o", whole)

    def events(*paths):
        return sorted((e.name, e.start) for e in readers.read_xspace(*paths).events if e.tid)

    assert events(whole) == events(*by_name(job).values())
    assert kernels(whole) == kernels(*by_name(job).values())


def test_xprof_lists_the_ranks_as_hosts(job):
    with contextlib.closing(viewers.XProf(job)) as xprof:
        (name,) = xprof.get("runs")
        hosts = [each["hostname"] for each in xprof.get("hosts", run=name, tag="trace_viewer@")]
        assert hosts == NAMES
        for rank, host in enumerate(hosts):
            trace = xprof.get("data", run=name, tag="trace_viewer@", host=host)
            shown = {e["name"] for e in trace["traceEvents"] if "gemm" in e.get("name", "")}
            assert shown == {f"gemm{rank}"}


def test_each_host_keeps_its_own_device_planes_and_counters(tmp_path):
    capture = report(DATA / "format-1-host.ebprof")
    spaces = {host: made_up.tpu_job(host, capture["start_unix_ns"]) for host in ("a b", "a_b")}
    paths = [made_up.save(space, tmp_path / f"{host}.pb") for host, space in spaces.items()]
    run("merge", paths[0], DATA / "format-1-host.ebprof", paths[1], "-o", tmp_path / "out")
    run("export", DATA / "format-1-host.ebprof", "--format", "xspace", "-o", tmp_path / "alone")

    files = by_name(tmp_path / "out")
    for name, space in zip(("a_b", "a_b_2"), spaces.values(), strict=True):
        made_up.assert_kept(space, readers.parse_xspace(files.pop(name)), 0)
    alone = readers.read_xspace(*readers.xspace_files(tmp_path / "alone"))
    assert alone.counters and readers.read_xspace(*files.values()).counters == alone.counters


def test_a_split_by_time_has_every_rank_in_every_run(job, tmp_path):
    largest = max(path.stat().st_size for path in by_name(job).values())
    limit = ("--max-xspace-size", largest - 1)
    run("export", job, "--format", "xspace", *limit, "-o", tmp_path / "split")

    runs = list((tmp_path / "split/plugins/profile").iterdir())
    assert len(runs) > 1
    for each in runs:
        assert sorted(path.name.split(".")[0] for path in each.iterdir()) == NAMES
    assert kernels(*readers.xspace_files(tmp_path / "split")) == kernels(*by_name(job).values())
