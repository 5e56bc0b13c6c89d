"""Runs the command lines that packaging/ holds, and captures from them with `ebprof remote`."""

import contextlib
import re
import shlex
import subprocess

from certificates import Authority
from harness import EBPROF, PATIENCE, ROOT, read_line, report

UNIT = ROOT / "packaging/ebprof.service"


def unit_arguments(**overrides):
    """What systemd passes: $NAME is split into words, and ${NAME} is one."""
    lines = UNIT.read_text().replace("\\\n", " ").splitlines()
    settings = dict(line.split("=", 1) for line in lines if re.match(r"\w+=", line))
    variables = dict(pair.split("=", 1) for pair in settings["Environment"].split()) | overrides
    command = re.sub(r"\$\{(\w+)\}", lambda m: shlex.quote(variables[m[1]]), settings["ExecStart"])
    return shlex.split(re.sub(r"\$(\w+)", lambda m: variables[m[1]], command))[1:]


@contextlib.contextmanager
def served(arguments, folder, prefix=(), **options):
    """In a network of its own, with `folder` as /etc/ebprof. Yields a function that captures."""
    authority = Authority(folder)
    own = authority.issue("server", "127.0.0.1")
    for name, path in {"tls.crt": own.cert, "tls.key": own.key, "ca.crt": own.ca}.items():
        (folder / name).symlink_to(path)
    arguments = [word.replace("/etc/ebprof", str(folder)) for word in arguments]
    isolate = ["unshare", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh"]
    server = subprocess.Popen(
        [*isolate, *prefix, EBPROF, *arguments], stderr=subprocess.PIPE, bufsize=0, **options
    )

    def capture(*choice):
        command = ["nsenter", f"--target={server.pid}", "--net", EBPROF, "remote", "127.0.0.1:6009"]
        command += ["-d", "50ms", "-o", folder / "out", "--format", "none", *choice]
        subprocess.run([*command, *authority.issue("caller").flags], check=True, timeout=PATIENCE)
        return report(folder / "out")

    try:
        while "listening on" not in (line := read_line(server.stderr)):
            assert line, "it ended early"
        yield capture
    finally:
        server.terminate()
        server.communicate(timeout=PATIENCE)
    assert server.returncode == 0
