"""The systemd unit, the DaemonSet and its image's list of libraries."""

import re
import subprocess

import yaml
from containers import Pod, labels_by_pid, node  # noqa: F401
from harness import EBPROF, ROOT
from shipped import UNIT, served, unit_arguments


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/usr/local/bin/ebprof", str(EBPROF)))
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0 and UNIT.name not in result.stderr, result.stderr


def test_the_units_command_serves_the_target_that_is_set(start, tmp_path):
    """tests/vm has the default target, which is the whole machine."""
    target = start("sh", "-c", "echo ready; exec cat")
    with served(unit_arguments(EBPROF_TARGET=f"--pid {target.pid}"), tmp_path) as capture:
        assert set(labels_by_pid(capture())) == {target.pid}


def test_the_daemonsets_command_serves_a_pod_that_starts_later(node, tmp_path):  # noqa: F811
    _, daemonset = yaml.safe_load_all((ROOT / "packaging/daemonset.yaml").read_text())
    (container,) = daemonset["spec"]["template"]["spec"]["containers"]
    fields = {"spec.nodeName": "gpu-7", "status.hostIP": "127.0.0.1"}
    env = {v["name"]: fields[v["valueFrom"]["fieldRef"]["fieldPath"]] for v in container["env"]}
    arguments = [re.sub(r"\$\((\w+)\)", lambda m: env[m[1]], word) for word in container["args"]]
    assert "--read-only" in arguments
    prefix = [*node.prefix, "env", *(f"{name}={value}" for name, value in env.items())]
    with served(arguments, tmp_path, prefix) as capture:
        pod = Pod(node, "ml", "train-1")
        node.run("containerd", None, pod, only_log=True)
        node.run("containerd", "shop", Pod(node, "web", "shop"), only_log=True)
        trainer = node.run("containerd", "main", pod, only_log=True, env={"RANK": "1"})
        labels = labels_by_pid(capture("--pod", "ml/train-*"))
    assert set(labels) == {trainer.pid}
    assert labels[trainer.pid].items() >= {"node": "gpu-7", "pod": "train-1", "rank": "1"}.items()


def test_the_image_installs_every_library_that_ebprof_links():
    dynamic = subprocess.check_output(["readelf", "-d", EBPROF], text=True)
    image = (ROOT / "packaging/Dockerfile").read_text().rpartition("FROM ")[2]
    packages = re.findall(r"\b(?:z?lib\S+)", image.partition("&& rm")[0])
    files = subprocess.check_output(["dpkg", "-L", *packages], text=True).splitlines()
    assert set(re.findall(r"NEEDED.*\[(.*)\]", dynamic)) <= {f.rpartition("/")[2] for f in files}
