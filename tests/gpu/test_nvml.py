"""What the nvml source makes of healthy and sick GPUs, on the stand-in."""

import json
import re

import made_up_pci
import pytest
import simulated_nvml as nvml
from harness import ROOT, report, run
from simulated_nvml import ACTIVITY, COUNTS, NOT_SUPPORTED, STATE, TRAFFIC, USERS

host, job = nvml.host, nvml.job
GIB = 1 << 30
POWER_CAP, IDLE, SETTING, HW_SLOWDOWN, HW_THERMAL = 0x4, 0x1, 0x2, 0x8, 0x40


@pytest.fixture
def watch(host, job, record):
    """Records the job, from when the first readings have been taken."""

    def begin(*arguments, sources="nvml"):
        recording = record("--pid", job.pid, "--sources", sources, *arguments, **host.options())
        host.settle()
        return recording

    return begin


def some(row, expected):
    return {key: row[key] for key in expected}


def flat(text):
    return " ".join(text.split())


def full_report(recording):
    return flat(run("report", recording.folder).stdout)


def track(recording, name):
    events = [e for e in recording.events if e["ph"] == "C" and name in e["name"]]
    return [value for event in events for value in event["args"].values()]


def instants(recording):
    found = [e for e in recording.events if e["ph"] in "iI" and e["cat"] != "sample"]
    return [(e["name"], e["args"]) for e in found]


@pytest.mark.parametrize("version", ["12.1", "13.5"])
def test_a_healthy_gpu(host, job, watch, version):
    host.install(version)
    host.list_users(job)
    recording = watch()
    host.wait_for(COUNTS)
    (gpu,) = recording.stop().report["gpus"]
    expected = {
        "address": "0000:3b:00.0",
        "index": 0,
        "name": "Simulated H100",
        "uuid": "GPU-00102030-4050-6070-8090-a0b0c0d0e0f0",
        "driver_version": "999.1",
        "state": "ok",
        "mig": False,
        "compute_major": 9,
        "used_by_target": True,
        "target_pids": str(job.pid),
        "target_memory_bytes": GIB,
        "other_processes": 0,
        "utilization": pytest.approx(0.9),
        "memory_utilization": pytest.approx(0.4),
        "memory_bytes": 80 * GIB,
        "peak_memory_bytes": 10 * GIB,
        "sm_clock_mhz": 1950,
        "max_sm_clock_mhz": 1980,
        "memory_clock_mhz": 2619,
        "power_watts": pytest.approx(400),
        "power_limit_watts": 700,
        "peak_temperature_c": 60,
        "peak_memory_temperature_c": 70,
        "throttled_share": 0,
        "pcie_generation": 5,
        "pcie_width": 16,
        "pcie_slow_under_load": False,
        "pcie_to_device_bytes_per_s": 5000 * 1024,
        "pcie_from_device_bytes_per_s": 1000 * 1024,
        "nvlinks": 4,
        "nvlinks_up": 4,
        "xids": "",
    }
    # Counts from before the recording are not the recording's.
    zeros = "pcie_replays ecc_corrected ecc_uncorrected xid_errors nvlink_crc_errors"
    expected |= dict.fromkeys(f"{zeros} nvlink_sent_bytes nvlinks_lost".split(), 0)
    assert some(gpu, expected) == expected
    assert recording.source("nvml")["status"] == "ok"
    assert "0 (0000:3b:00.0) 90% 10.0 GiB 1950 MHz 400 W 60 C" in flat(recording.summary)
    assert "GPU 0 (" not in recording.summary
    assert "WARNING" not in recording.summary + recording.stderr
    assert set(track(recording, "GPU 0 (0000:3b:00.0) utilization")) == {90}
    assert not track(recording, "slowed") and not track(recording, "ECC")

    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    assert set(gpu) - set(re.findall(r"[`.](\w+)(?:\[\])?`", manual)) == set()


def test_what_is_not_supported_is_not_zero_and_is_asked_for_once(host, job, watch):
    refused = """GetName GetPowerUsage GetCurrentClocksEventReasons GetCurrentClocksThrottleReasons
        GetTemperature GetTemperatureV GetPcieReplayCounter GetPcieThroughput GetFieldValues
        GetSupportedEventTypes GetComputeRunningProcesses_v2""".split()
    host.set(gpus=2)
    host.set(1, mig=1, **{f"nvmlDevice{name}": NOT_SUPPORTED for name in refused})
    recording = watch()
    host.wait_for(STATE, gpu=1)
    healthy, poor = recording.stop().report["gpus"]
    unknown = """name utilization memory_utilization power_watts throttled_share power_cap_share
        idle_share peak_temperature_c pcie_replays pcie_to_device_bytes_per_s nvlinks nvlinks_up
        nvlink_sent_bytes nvlink_crc_errors ecc_corrected ecc_uncorrected xid_errors xids
        used_by_target other_processes pcie_slow_under_load""".split()
    assert some(poor, unknown) == dict.fromkeys(unknown)
    assert None not in some(healthy, unknown[:-1]).values()
    assert (poor["mig"], poor["sm_clock_mhz"], poor["address"]) == (True, 1950, "0000:3c:00.0")
    assert not track(recording, "3c:00.0) utilization") and not track(recording, "3c:00.0) power")
    assert "1 (0000:3c:00.0) - 10.0 GiB 1950 MHz - - -" in full_report(recording)
    assert host.calls(ACTIVITY, 1) == host.calls(COUNTS, 1) == host.calls(USERS, 1) == 1


def test_a_failed_or_impossible_reading_is_left_out(host, watch):
    host.set(temperature=0, memory_temperature=0xFFFFFFFF, width=0xFFFF)
    recording = watch()
    host.set(nvmlDeviceGetPowerUsage=nvml.UNKNOWN, utilization=0xFFFFFFFF)
    host.wait_for(ACTIVITY)
    host.set(nvmlDeviceGetPowerUsage=0, milliwatts=500000, utilization=90)
    host.wait_for(ACTIVITY)
    (gpu,) = recording.stop().report["gpus"]
    assert 400 < gpu["power_watts"] < gpu["peak_power_watts"] == 500
    assert gpu["utilization"] == pytest.approx(0.9)
    assert gpu["peak_temperature_c"] is gpu["peak_memory_temperature_c"] is None
    assert gpu["pcie_width"] is None


def test_throttling_is_named_and_idle_clocks_are_not(host, job, watch):
    host.set(gpus=4, sm_clock=900)
    host.set(0, reasons=HW_THERMAL | HW_SLOWDOWN | POWER_CAP)
    host.set(1, reasons=POWER_CAP, sm_clock=1900)
    host.set(2, reasons=IDLE | POWER_CAP, utilization=0)
    host.set(3, reasons=SETTING)
    for gpu in range(4):
        host.list_users(job, gpu=gpu)
    recording = watch()
    hot, capped, idle, held = gpus = recording.stop().report["gpus"]
    assert [gpu["throttled_share"] for gpu in gpus] == pytest.approx([1, 1, 0, 0])
    shares = hot["hw_thermal_share"], capped["power_cap_share"], held["clock_setting_share"]
    assert (*shares, idle["idle_share"]) == pytest.approx((1, 1, 1, 1))
    assert hot["sw_thermal_share"] == capped["hw_thermal_share"] == 0
    summary = flat(recording.summary)
    assert "slowed by overheating for 100% of the time, to 900 of 1980 MHz; check its" in summary
    assert "power limit" not in summary and "the least and the most used of 4" in summary
    assert "GPU 1 (0000:3c:00.0) was slowed by its power limit" in full_report(recording)
    assert "GPU 3 (0000:3e:00.0) has its clock held down" in full_report(recording)
    assert set(track(recording, "3b:00.0) slowed by overheating")) == {100}
    assert not track(recording, "3d:00.0) slowed")


@pytest.mark.slow
def test_each_generation_of_nvlink_is_counted(host, watch):
    host.set(gpus=4)
    for gpu, generation in enumerate((3, 4, 5)):
        host.set(gpu, nvlink=generation)
    host.set(3, links=0)
    recording = watch()
    host.set(link_tx=(1 << 40) + GIB, link_rx=(1 << 40) + 2 * GIB, replays=1007)
    host.set(link_crc=103, link_replays=102, link_recoveries=101)
    host.wait_for(COUNTS, gpu=3)
    *linked, unlinked = recording.stop().report["gpus"]
    keys = "sent_bytes received_bytes crc_errors recoveries".split()
    for gpu in linked:
        assert [gpu[f"nvlink_{key}"] for key in keys] == [4 * GIB, 8 * GIB, 12, 4]
    assert [gpu["nvlink_replays"] for gpu in linked] == [8, 8, None]
    assert (unlinked["nvlinks"], unlinked["nvlink_sent_bytes"]) == (0, None)
    assert unlinked["pcie_replays"] == 7
    assert "GPU 2 (0000:3d:00.0) had 12 NVLink CRC errors" in full_report(recording)
    assert "had 7 PCIe replays" in full_report(recording)
    assert max(track(recording, "3b:00.0) NVLink sent")) > 0


@pytest.mark.slow
def test_a_lost_link_or_a_reset_count_gives_no_false_total(host, watch):
    host.set(gpus=2)
    recording = watch()
    host.set(0, links_up=3, link_crc=200)
    host.set(1, link_tx=1024, replays=0, link_state=2)
    host.wait_for(COUNTS, gpu=1)
    lost, reset = recording.stop().report["gpus"]
    assert (lost["nvlinks_up"], lost["nvlinks_lost"], lost["nvlink_crc_errors"]) == (3, 1, None)
    assert reset["nvlink_sent_bytes"] is reset["pcie_replays"] is None
    assert (reset["nvlink_received_bytes"], reset["nvlinks_lost"]) == (0, 0)
    assert instants(recording) == [
        ("GPU 0: NVLink down", {"address": "0000:3b:00.0", "nvlinks_up": 3})
    ]
    assert "GPU 0 (0000:3b:00.0) lost 1 NVLink" in recording.summary


def test_xid_and_ecc_errors_are_events(host, watch):
    host.set(gpus=2)
    recording = watch()
    host.send_event(1, nvml.XID, 31, instance=5)
    host.send_event(1, nvml.XID, 9999)
    host.send_event(0, nvml.DOUBLE_BIT)
    host.set(0, ecc_corrected=23, ecc_uncorrected=1)
    host.wait_for(COUNTS)
    first, second = recording.stop().report["gpus"]
    assert (first["ecc_corrected"], first["ecc_uncorrected"], first["xid_errors"]) == (3, 1, 0)
    assert (second["xid_errors"], second["xids"], second["ecc_uncorrected"]) == (2, "31,9999", 0)
    events = dict(instants(recording))
    assert events["GPU 1: Xid 31"]["address"] == "0000:3c:00.0"
    assert events["GPU 1: Xid 31"]["gpu_instance"] == 5
    assert events["GPU 0: corrected ECC errors"]["count"] == 3
    assert "GPU 0: double-bit ECC error" in events
    assert "gpu_instance" not in events["GPU 1: Xid 9999"]
    assert "had 1 uncorrected ECC error, so results may be wrong" in flat(recording.summary)
    assert "had Xid 31: a kernel or a copy used a bad address" in flat(recording.summary)


def test_without_a_sound_event_set_xids_are_unknown(host, watch):
    host.set(gpus=3)
    host.set(1, nvmlDeviceRegisterEvents=nvml.UNKNOWN)
    gpus = watch().stop().report["gpus"]
    assert [(gpu["xid_errors"], gpu["sm_clock_mhz"]) for gpu in gpus] == [(None, 1950)] * 3


def test_when_waiting_for_events_fails_no_gpu_is_said_to_have_had_none(host, watch):
    host.set(gpus=2)
    recording = watch()
    host.send_event(1, nvml.XID, 31)
    host.set(**{nvml.EVENTS: nvml.GPU_IS_LOST})
    host.wait_for(nvml.EVENTS, gpu=-1, more=3)
    assert [gpu["xid_errors"] for gpu in recording.stop().report["gpus"]] == [None, 1]


@pytest.mark.slow
def test_one_gpu_failing_leaves_the_others(host, watch):
    host.set(gpus=4)
    host.set(2, nvmlDeviceGetHandleByIndex_v2=nvml.GPU_IS_LOST)
    recording = watch()
    host.set(1, all=nvml.GPU_IS_LOST)
    host.set(3, all=nvml.RESET_REQUIRED)
    host.wait_for(COUNTS, ACTIVITY)
    sound, lost, stuck = gpus = recording.stop().report["gpus"]
    assert [gpu["state"] for gpu in gpus] == ["ok", "lost", "reset_required"]
    assert lost["measured_ns"] < sound["measured_ns"]
    assert lost["utilization"] == pytest.approx(0.9)
    assert (sound["ecc_corrected"], lost["ecc_corrected"], stuck["xid_errors"]) == (0, None, None)
    assert "GPU 1 (0000:3c:00.0) fell off the bus" in recording.summary
    source = recording.source("nvml")
    assert source["status"] == "partial" and "GPU 2 is off the bus" in source["reason"]


@pytest.mark.slow
def test_a_gpu_is_tied_to_its_place_in_the_pcie_tree(host, job, watch):
    host.set(gpus=2, max_generation=4, generation=4)
    host.set(0, bus=0xAF, domain=0x10000, width=8, pcie_rx=13_000_000)
    host.set(1, generation=1, utilization=0)
    host.list_users(job)
    host.load_driver()
    host.pci.slot().add(made_up_pci.GPU, runs=(16, 8), address="10000:af:00.0")
    recording = watch(sources="nvml,pcie")
    host.wait_for(STATE, TRAFFIC)
    busy, idle = recording.stop().report["gpus"]
    (device,) = recording.report["pcie"]["devices"]
    assert busy["address"] == device["address"] == "10000:af:00.0"
    assert busy["pcie_path_bytes_per_s"] == device["path_bytes_per_s"]
    assert busy["pcie_path_share"] == pytest.approx(13e6 * 1024 / device["path_bytes_per_s"])
    assert (busy["pcie_slow_under_load"], idle["pcie_slow_under_load"]) == (True, None)
    assert idle["pcie_path_share"] is None
    assert "trained at 16 GT/s x8" in recording.summary and "stayed at" not in recording.summary
    assert "filled 84% of its 15.8 GB/s PCIe path" in flat(recording.summary)


@pytest.mark.slow
def test_a_link_that_stays_slow_under_load_is_found_without_the_tree(host, job, watch):
    host.set(generation=3)
    host.list_users(job)
    recording = watch()
    host.wait_for(STATE)
    assert "stayed at PCIe Gen3 x16 under load, of Gen5 x16" in recording.stop().summary


def test_a_kept_capture_still_reads():
    """Of the stand-in: an overheating GPU with an Xid, and one with MIG."""
    result = run("report", "--json", ROOT / "tests/data/format-1-nvml.ebprof").stdout
    hot, split = json.loads(result)["gpus"]
    assert (hot["address"], hot["xids"], hot["pcie_replays"]) == ("0000:3b:00.0", "31", 3)
    assert (hot["hw_thermal_share"], hot["sm_clock_mhz"], hot["target_pids"]) == (1, 900, "10865")
    assert (hot["nvlink_sent_bytes"], hot["peak_memory_bytes"]) == (4 * GIB, 10 * GIB)
    assert (split["mig"], split["utilization"], split["power_watts"]) == (True, None, 400)
    # Several sections add keys to a GPU, and none may repeat another's.
    assert len(dict(json.loads(result, object_pairs_hook=list))["gpus"][0]) == len(hot)


def test_other_processes_are_counted_and_not_named(host, job, start, watch):
    neighbour = start(job.process.args[0])
    host.set(gpus=2)
    host.list_users(job, neighbour, memory=(1 << 64) - 1)
    host.list_users(neighbour, gpu=1)
    shared, foreign = (recording := watch().stop()).report["gpus"]
    assert (shared["target_pids"], shared["other_processes"]) == (str(job.pid), 1)
    assert shared["target_memory_bytes"] is None
    assert (foreign["used_by_target"], foreign["other_processes"]) == (False, 1)
    assert "is shared with 1 other process," in recording.summary
    assert "0000:3c:00.0" not in recording.summary


def test_a_gpu_that_gains_a_user_who_cannot_be_named_may_be_the_targets(host, watch):
    """As when a command in a container starts on an empty GPU, and NVML gives the host's pid."""
    host.set(gpus=3)
    recording = watch()
    host.set(0, compute=f"{nvml.ABOVE_ANY_PID}:1024")
    host.set(1, **{USERS: nvml.UNKNOWN})
    host.wait_for(USERS, gpu=2)
    gpus = recording.stop().report["gpus"]
    users = [(gpu["used_by_target"], gpu["other_processes"]) for gpu in gpus]
    assert users == [(None, None), (None, None), (False, 0)]
    assert "0000:3b:00.0" in recording.summary and "0000:3d:00.0" not in recording.summary


@pytest.mark.slow
def test_a_target_that_has_just_ended_is_not_another_process(host, job, start, record):
    last = start(job.process.args[0])
    host.list_users(job)
    recording = record("--pid", f"{job.pid},{last.pid}", "--sources", "nvml", **host.options())
    host.settle()
    job.process.kill()
    host.wait_for(USERS)
    job.process.wait()
    host.wait_for(USERS)
    assert recording.stop().report["gpus"][0]["other_processes"] == 0


def test_a_gpus_name_stays_text(host, watch):
    host.set(name='\033[2J"%s%n')
    recording = watch("--format", "chrome,xspace,perfetto").stop()
    assert report(recording.folder)["gpus"][0]["name"] == '\033[2J"%s%n'
    assert '\\x1b[2J"%s%n' in full_report(recording) and "\033" not in full_report(recording)
