"""--pod and --container, on a made-up node."""

import json
import os
import secrets

import pytest
from containers import Pod, finish, labels_by_pid, node  # noqa: F401
from harness import read_line, report, run, wait_until

# ruff: noqa: F811


@pytest.mark.parametrize(
    ("runtime", "options"),
    [
        ("containerd", {}),
        ("containerd, cgroupfs", {"version": 1, "only_log": True}),
        ("CRI-O", {}),
    ],
)
def test_a_pod_is_its_containers_and_nothing_else(node, runtime, options):
    pod = Pod(node, "ml", "train-0")
    node.run(runtime, None, pod, **options)
    node.run("conmon", "trainer", pod)
    node.run(runtime, "trainer", Pod(node, "ml", "train-01"), **options)
    trainer = node.run(runtime, "trainer", pod, env={"RANK": "3", "WORLD_SIZE": "8"}, **options)
    sidecar = node.run(runtime, "log-shipper", pod, **options)
    where = {"node": "gpu-7", "pod": "train-0", "namespace": "ml"}
    assert node.record("--pod", "train-0", env=os.environ | {"NODE_NAME": "gpu-7"}) == {
        trainer.pid: where | {"container": "trainer", "rank": "3", "world_size": "8"},
        sidecar.pid: where | {"container": "log-shipper"},
    }


def test_each_way_to_name_a_pod(node):
    pods = [Pod(node, "ml", "train-0"), Pod(node, "ml", "train-1"), Pod(node, "test", "train-0")]
    first, second, other = (node.run("containerd", "main", pod).pid for pod in pods)
    sidecar = node.run("containerd", "sidecar", pods[1]).pid
    assert set(node.record("--pod", "test/train-0")) == {other}
    assert set(node.record("--pod", pods[1].uid)) == {second, sidecar}
    assert set(node.record("--pod", "ml/train-*", "--container", "main")) == {first, second}


@pytest.mark.parametrize("runtime", ["Docker", "Podman"])
def test_a_container_by_name_and_by_id(node, runtime):
    node.run(runtime, "web-2")
    web = node.run(runtime, "web")
    for pattern in "web", web.id[:12]:
        labels = node.record("--container", pattern)
        assert labels == {web.pid: {"node": os.uname().nodename, "container": "web"}}


def test_only_the_kubelets_word_makes_a_pod(node):
    pod, other = Pod(node, "ml", "train-0"), Pod(node, "web", "shop")
    trainer = node.run("containerd", "trainer", pod)
    variables = {"HOSTNAME": "train-0", "POD_NAME": "train-0", "POD_NAMESPACE": "ml"}
    node.run("containerd", "trainer", other, env=variables)
    node.run("containerd", "nested", other, below=f"kubepods/pod{pod.uid}/{trainer.id}")
    node.run("containerd", trainer.id[:12], other)
    node.run("containerd", "trainer", Pod(node, "web", pod.uid))
    for arguments in ("--pod", "train-0"), ("--pod", pod.uid), ("--container", trainer.id[:12]):
        assert set(node.record(*arguments)) == {trainer.pid}


def test_a_pod_that_starts_later_is_followed_through_a_restart(node):
    recorder = node.start_ebprof("--pod", "ml/late")
    assert read_line(recorder.stderr).startswith("waiting for pod ml/late")
    pod = Pod(node, "ml", "late")
    pause = node.run("containerd", None, pod)
    first = node.run("containerd", "trainer", pod)
    assert read_line(recorder.stderr).startswith("recording 1 process in pod ml/late")
    first.finish()
    second = node.run("containerd", "trainer", pod)

    def has_second():
        result = run("report", recorder.folder, "--json", check=False)
        return result.returncode == 0 and second.pid in labels_by_pid(json.loads(result.stdout))

    wait_until(has_second)
    second.finish()
    pause.finish()
    assert set(finish(recorder)) == {first.pid, second.pid}


def test_a_start_time_is_kept_even_if_nothing_matches(node):
    recorder = node.start_ebprof("--container", secrets.token_hex(8), "--start-at=+1ms", "-d20ms")
    assert finish(recorder) == {}
    warnings = report(recorder.folder)["warnings"]
    assert any("had no process on this host" in text for text in warnings)


@pytest.mark.parametrize(
    "arguments", [("--pod", "a/b/c"), ("--pod", "ml/"), ("--container", "a,b"), ("--pod=a", "-p1")]
)
def test_what_can_name_nothing_is_refused(arguments):
    result = run(*arguments, check=False)
    assert result.returncode == 2 and "; give " in result.stderr
