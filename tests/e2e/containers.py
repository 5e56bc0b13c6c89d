"""A made-up node: real cgroups, named as the kubelet and the runtimes name theirs, and their files.

The files are mounted over /var/log, /var/lib and /run for ebprof alone.
"""

import json
import os
import secrets
import subprocess
import uuid
from pathlib import Path

import pytest
from harness import EBPROF, PATIENCE, Target, read_line, report, wait_until

MOUNT = 'for d in var/log var/lib run; do mount -n --bind "$1/$d" "/$d"; done; shift; exec "$@"'
# Its argument is the cgroup to join.
ECHO = 'echo $$ >"$1/cgroup.procs"; echo ready; exec "$2"'

# The cgroups of a pod and of a container in it. systemd's driver has _ for - in the uid.
SYSTEMD_POD = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{uid_}.slice"
LAYOUTS = {
    "containerd": SYSTEMD_POD + "/cri-containerd-{id}.scope",
    "containerd, cgroupfs": "kubepods/besteffort/pod{uid}/{id}",
    "CRI-O": SYSTEMD_POD + "/crio-{id}.scope/container",
    "conmon": SYSTEMD_POD + "/crio-conmon-{id}.scope",
    "Docker": "system.slice/docker-{id}.scope",
    "Podman": "machine.slice/libpod-{id}.scope/container",
}


def hierarchy(version):
    """A host that has only version 2 gives that."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    first = [m[1] for m in mounts if m[2] == "cgroup" and "pids" in m[3].split(",")]
    second = [m[1] for m in mounts if m[2] == "cgroup2"]
    return Path((first + second if version == 1 else second)[0])


class Pod:
    def __init__(self, node, namespace, name):
        self.namespace, self.name, self.uid = namespace, name, str(uuid.uuid4())
        (node.files / f"var/log/pods/{namespace}_{name}_{self.uid}").mkdir(parents=True)


class Node:
    def __init__(self, folder):
        self.folder, self.files = folder, folder / "node"
        self.roots, self.targets, self.recorders = set(), [], []
        for name in "var/log/pods", "var/log/containers", "var/lib", "run":
            (self.files / name).mkdir(parents=True)
        self.prefix = ["unshare", "--mount", "sh", "-ec", MOUNT, "sh", str(self.files)]

    def write(self, path, content):
        (self.files / path).parent.mkdir(parents=True, exist_ok=True)
        (self.files / path).write_text(json.dumps(content))

    def describe(self, runtime, id, name, pod):
        """`name` is None for a pod's pause container."""
        kind = "container" if name else "sandbox"
        if runtime.startswith("containerd"):
            notes = {"io.kubernetes.cri.container-type": kind}
            notes["io.kubernetes.cri.container-name"] = name
            bundle = f"run/containerd/io.containerd.runtime.v2.task/k8s.io/{id}"
            self.write(f"{bundle}/config.json", {"annotations": notes})
        elif runtime == "CRI-O":
            notes = {"io.kubernetes.cri-o.ContainerType": kind}
            notes["io.kubernetes.container.name"] = name or "POD"
            bundle = f"run/containers/storage/overlay-containers/{id}/userdata"
            self.write(f"{bundle}/config.json", {"annotations": notes})
        elif runtime == "Docker":
            self.write(f"var/lib/docker/containers/{id}/config.v2.json", {"Name": f"/{name}"})
        elif runtime == "Podman":
            path = "var/lib/containers/storage/overlay-containers/containers.json"
            self.write(path, [{"id": "0" * 64, "names": ["other"]}, {"id": id, "names": [name]}])

    def run(self, runtime, name, pod=None, version=2, below="", only_log=False, **options):
        """A Target in a new container, which echoes what it is told."""
        id, uid = secrets.token_hex(32), pod.uid if pod else ""
        root = hierarchy(version) / f"ebprof-node-{os.getpid()}"
        cgroup = root / LAYOUTS[runtime].format(id=id, uid=uid, uid_=uid.replace("-", "_")) / below
        self.roots.add(root)
        cgroup.mkdir(parents=True)
        program = self.folder / ("cat" if name else "pause")
        if not program.exists():
            program.symlink_to("/bin/cat")
        if not only_log:
            self.describe(runtime, id, name, pod)
        elif name:
            link = f"var/log/containers/{pod.name}_{pod.namespace}_{name}-{id}.log"
            (self.files / link).symlink_to("0.log")
        target = Target("sh", "-ec", ECHO, "sh", cgroup, program, **options)
        target.id = id
        self.targets.append(target)
        assert target.ask("there") == "there"
        return target

    def start_ebprof(self, *arguments, **options):
        folder = self.folder / f"out{len(self.recorders)}"
        command = [*self.prefix, EBPROF, "-o", folder, "--sources", "sched", "--format", "none"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
        recorder = subprocess.Popen([*command, *arguments], **pipes, **options)
        recorder.folder = folder
        self.recorders.append(recorder)
        return recorder

    def record(self, *arguments, **options):
        """The labels of each process that a short recording has."""
        recorder = self.start_ebprof("-d", "20ms", *arguments, **options)
        assert read_line(recorder.stderr).startswith("recording")
        return finish(recorder)

    def close(self):
        for process in self.recorders + self.targets:
            process.kill()
        for recorder in self.recorders:
            recorder.communicate()
        for root in self.roots:
            for folder, _, _ in os.walk(root, topdown=False):
                wait_until(lambda folder=folder: not Path(folder, "cgroup.procs").read_text())
                os.rmdir(folder)


def labels_by_pid(result):
    labels = {process["pid"]: {} for process in result["processes"]}
    for label in result["metadata"]:
        labels[label["pid"]][label["key"]] = label["value"]
    return labels


def finish(recorder):
    errors = recorder.communicate(timeout=PATIENCE)[1]
    assert recorder.returncode == 0, errors
    return labels_by_pid(report(recorder.folder))


@pytest.fixture
def node(tmp_path):
    made = Node(tmp_path)
    yield made
    made.close()
