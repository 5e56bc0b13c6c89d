"""What a released ebprof wrote, and what a released header built, must keep working."""

import subprocess

import pytest
from harness import INCLUDE, ROOT, report, run

FORMAT_1 = ROOT / "tests/data/format-1.ebprof"
# Of examples/exchange.c in the 6.12 guest, with a rate limit, loss and an injected error.
FORMAT_1_HOST = ROOT / "tests/data/format-1-host.ebprof"


def test_a_capture_of_format_1_opens_whole():
    result = report(FORMAT_1)
    ops = {op["name"]: (op["count"], op["total_ns"], op["unfinished"]) for op in result["ops"]}
    assert (result["duration_ns"], result["events"], result["lost"]) == (13010005, 119, 0)
    assert not result["truncated"] and not result["warnings"]
    assert [
        (source["name"], source["status"], source["events"]) for source in result["sources"]
    ] == [
        ("scopes", "ok", 86),
        ("sched", "ok", 24),
        ("funcs", "ok", 9),
    ]
    assert ops["whole run"] == (1, 11572509, 1)
    assert ops["short"] == (40, 1032, 0)
    assert ops["request"] == (3, 4871458, 0)
    assert ops["timed"] == (3, 69754, 0)
    assert ops["zone"] == (3, 23815, 0)
    assert (result["steps"]["count"], result["steps"]["max_ns"]) == (3, 6980864)
    assert result["threads"][0]["running_ns"] == 1408182
    assert result["labels"] == {"batch": "32"}
    assert '"arg1":"text"' in run("export", FORMAT_1, "--format", "chrome", "-o", "-").stdout


def test_a_capture_of_format_1_keeps_its_network_devices_and_counters():
    result = report(FORMAT_1_HOST)
    network, pcie, io = result["network"], result["pcie"], result["io"]
    assert not result["truncated"] and not result["warnings"]
    assert {source["status"] for source in result["sources"]} == {"ok"}

    (flow,), (link,) = network["flows"], network["interfaces"]
    assert (flow["peer"], flow["sent_bytes"], flow["rtt_ns"]) == (
        "10.0.0.2:7000",
        4883552,
        16827000,
    )
    assert (link["received_bytes"], link["shaped_bits_per_s"]) == (6258854, 100_000_000)
    assert {drop["reason"]: drop["packets"] for drop in network["drops"]}["NETFILTER_DROP"] == 1
    assert network["cpus"][0]["net_rx_ns"] == 181633206
    assert network["rdma_ports"][0]["name"] == "rxe0/1"

    assert (pcie["devices"][0]["address"], pcie["devices"][0]["dma_bytes"]) == (
        "0000:01:00.0",
        2 << 20,
    )
    assert [finding["code"] for finding in pcie["findings"]] == ["uncorrectable_errors"]
    assert (io["devices"][0]["requests"], io["mounts"][0]["wait_ns"]) == (16, 1965932)

    counts = {op["name"]: op["count"] for op in result["ops"] + result["instants"]}
    assert (counts["recv 10.0.0.2:7000"], counts["nvme:nvme_setup_cmd"]) == (3, 16)
    assert {counter["name"]: counter["total"] for counter in result["counters"]}["cs"] == 79
    assert '"disk":"nvme0n1"' in run("export", FORMAT_1_HOST, "-f", "chrome", "-o", "-").stdout


def test_a_capture_of_format_1_keeps_onnx_runtimes_nodes():
    capture = ROOT / "tests/data/format-1-onnxruntime.ebprof"
    result = report(capture)
    ops = {op["name"]: (op["count"], op["total_ns"]) for op in result["ops"]}
    assert (result["events"], result["lost"], result["steps"]["count"]) == (38, 0, 6)
    assert (ops["fc1"], ops["Abs_3"], ops["inner"]) == ((3, 24558251), (3, 81503), (6, 6865895))
    assert ops["é" * 127 + "…"] == (1, 337352)
    trace = run("export", capture, "-f", "chrome", "-o", "-").stdout
    assert trace.count('"op_type":"MatMul","provider":"CPUExecutionProvider"') == 6


def test_a_capture_of_format_1_keeps_usds_scopes():
    result = report(ROOT / "tests/data/format-1-usd.ebprof")
    ops = {op["name"]: (op["count"], op["total_ns"]) for op in result["ops"]}
    assert (result["events"], result["lost"], result["steps"]["count"]) == (645, 0, 5)
    assert ops["define prims"] == (5, 898024)
    assert ops["pxrInternal_v0_26_11__pxrReserved__::UsdStage::Flatten"] == (5, 588062)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("EBPROF_LAYOUT_VERSION", 1),
        ("EBPROF_BUCKET_OF(0x7f0000001000UL)", 0x7F0000001000 * 0x9E3779B97F4A7C15 % 2**64 >> 55),
        ("sizeof(struct ebprof_root)", 12360),
        ("offsetof(struct ebprof_root, buckets)", 64),
        ("offsetof(struct ebprof_buffer, header.tid)", 36),
        ("offsetof(struct ebprof_buffer, header.changes)", 64),
        ("offsetof(struct ebprof_buffer, batch.records)", 1144),
        ("sizeof(struct ebprof_batch)", 16040),
    ],
)
def test_the_scope_layout_changes_only_with_its_version(expression, value):
    source = f'_Static_assert({expression} == {value}, "built programs rely on it");'
    headers = ["-include", "stddef.h", "-include", INCLUDE / "ebprof/detail/layout.h"]
    subprocess.run(
        ["gcc", "-xc", "-fsyntax-only", *headers, "-"], input=source, text=True, check=True
    )


def test_a_capture_of_format_1_keeps_each_processs_identity():
    result = report(ROOT / "tests/data/format-1-identity.ebprof")
    assert {label["key"]: label["value"] for label in result["metadata"]} == {
        "rank": "3",
        "world_size": "8",
        "node": "gpu-7",
        "pod": "train-0",
        "namespace": "ml",
        "container": "trainer",
    }
