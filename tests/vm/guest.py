#!/usr/bin/python3
"""Runs a command as root on one of Debian's kernels, in an isolated, emulated machine.

The guest sees this host's files read-only and starts in the current folder. It has its own
empty /tmp, /var/tmp and /run, but the checkout stays visible wherever it is.
"""

import argparse
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

sys.dont_write_bytecode = True
import hardware  # noqa: E402
import kernels  # noqa: E402

HERE = Path(__file__).resolve().parent
MODULES = ["virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay"]
# tests/vm/test_all.py looks for ebprof.guest. A kernel that crashes or hangs ends the run.
# On a busy host, the timer check at boot sees too few ticks and panics.
COMMAND_LINE = (
    "console=ttyS0 panic=-1 oops=panic softlockup_panic=1 watchdog_thresh=30"
    " mitigations=off tsc=reliable no_timer_check ebprof.guest=1"
)
# With a thread for each CPU, QEMU 7.2 can keep running code that the other CPU has patched, and
# switching a tracepoint then hangs the guest.
ACCELERATOR = "tcg,thread=single"
PASSED_ON = re.compile(r"CI|EBPROF_\w+|PYTEST_\w+")


def job_script(command):
    environment = {
        "PATH": "/run/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "HOME": "/run",
        "TERM": "dumb" if command else os.environ.get("TERM", "dumb"),
        "LANG": "C.UTF-8",
        "PYTHONDONTWRITEBYTECODE": "1",
        "EBPROF_TEST_PATIENCE": "300",
        **{name: value for name, value in os.environ.items() if PASSED_ON.fullmatch(name)},
    }
    words = [f"{name}={value}" for name, value in environment.items()] + (command or ["bash"])
    run = f"cd {shlex.quote(os.getcwd())} && exec /usr/bin/env -i {shlex.join(words)}"
    # Line ends stay as they are, unless a person is typing.
    return f"stty -opost; {run} </dev/null\n" if command else f"{run}\n"


def write_initramfs(work, kernel, arguments):
    root = work / "initramfs"
    (root / "bin").mkdir(parents=True)
    (root / "modules").mkdir()
    shutil.copy(shutil.which("busybox"), root / "bin")
    shutil.copy(HERE / "init", root)
    for index, (name, content) in enumerate(kernels.modules(kernel, MODULES).items()):
        (root / f"modules/{index:02}-{name}.ko").write_bytes(content)
    (root / "modprobe").write_text(
        f'#!/bin/sh\nexec /sbin/modprobe -C /dev/null -d {shlex.quote(str(kernel))} "$@"\n'
    )
    (root / "modprobe").chmod(0o755)
    (root / "drivers").write_text(" ".join(hardware.MODULES))
    kept = {HERE.parents[1], Path.cwd(), kernel}
    kept |= {path.resolve(strict=True) for path in arguments.keep}
    kept -= {Path("/"), Path("/tmp")}
    (root / "kept").write_text("".join(f"{path}\n" for path in sorted(kept)))
    (root / "job").write_text(job_script(arguments.command))
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    pack = ["cpio", "--create", "--quiet", "--format=newc", "--file", work / "initramfs.cpio"]
    subprocess.run(pack, input=names, text=True, cwd=root, check=True)


def share(tag, folder, options=""):
    path = str(folder).replace(",", ",,")
    return ["-virtfs", f"local,path={path},mount_tag={tag},security_model=none{options}"]


def qemu_command(work, kernel, out, parameters):
    command_line = f"{COMMAND_LINE} {hardware.COMMAND_LINE} {parameters}"
    return [
        "qemu-system-x86_64",
        *("-accel", ACCELERATOR, "-cpu", "max", "-smp", "2", "-m", "3G"),
        *("-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"),
        *("-kernel", kernels.image(kernel), "-initrd", work / "initramfs.cpio"),
        *("-append", command_line, "-serial", f"file:{work}/console"),
        *hardware.qemu_options(work),
        *("-device", "virtio-serial-pci", "-device", "virtconsole,chardev=job"),
        *("-device", "virtserialport,chardev=to-monitor,name=monitor"),
        *share("host", "/", ",readonly=on,multidevs=remap"),
        *share("outcome", work / "outcome"),
        *share("out", out.resolve()),
    ]


def run_unattended(qemu, output, timeout):
    """QEMU drops output that a pipe or a terminal is slow to take, so it goes through a file."""
    output.touch()
    machine = subprocess.Popen([*qemu, "-chardev", f"file,id=job,path={output},append=on"])
    relay = subprocess.Popen(["tail", "-c+1", "-f", "-s0.2", f"--pid={machine.pid}", output])
    try:
        machine.wait(timeout)
    except subprocess.TimeoutExpired:
        print(f"the guest is still running after {timeout} s", file=sys.stderr)
    finally:
        machine.kill()
        machine.wait()
        relay.wait()


def boot(work, kernel, arguments):
    """Runs the guest to its end, and returns the command's exit status."""
    out = arguments.out or work / "out"
    out.mkdir(parents=True, exist_ok=True)
    (work / "outcome").mkdir()
    (work / "console").touch()
    write_initramfs(work, kernel, arguments)
    qemu = qemu_command(work, kernel, out, arguments.append)
    if arguments.command:
        run_unattended(qemu, work / "output", arguments.timeout)
    else:
        subprocess.run([*qemu, "-chardev", "stdio,id=job,signal=off"])
    if (status := work / "outcome/status").exists():
        return int(status.read_text())
    console = (work / "console").read_text(errors="replace").splitlines()
    print(
        "the command never ended; the guest's console:", *console[-60:], sep="\n", file=sys.stderr
    )
    return 1


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="a folder that the guest can write, as /run/out")
    parser.add_argument(
        "--keep", type=Path, action="append", default=[], help="a folder under /tmp to keep visible"
    )
    parser.add_argument("--append", default="", help="more kernel parameters, such as iommu=pt")
    parser.add_argument("--timeout", type=int, default=1200, help="in seconds (default: 1200)")
    parser.add_argument("kernel", choices=kernels.METAPACKAGES)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="default: a shell")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    if os.geteuid() != 0:
        sys.exit("the guest reads this host's files as root: run it with sudo")
    if subprocess.run([HERE.parents[1] / "scripts/packages", "check", "vm"]).returncode:
        return 1
    # An exception ends QEMU and removes the work folder; the signal alone would do neither.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    kernel = kernels.fetch(arguments.kernel)
    with tempfile.TemporaryDirectory(prefix="ebprof-guest-") as work:
        return boot(Path(work), kernel, arguments)


if __name__ == "__main__":
    sys.exit(main())
