"""What the tests of the host's network share."""

import contextlib
import json
import os
from pathlib import Path

from harness import build

DATAGRAMS = build("datagrams.c")
NET_ONLY = "--sources", "net", "--format", "none"
# They make the softirq of each datagram long, and then drop it.
SLOW_RULES = (
    "table inet slow { chain input { type filter hook input priority 0; "
    + "".join(f"udp length {2000 + n} counter;" for n in range(1000))
    + "udp dport 7000 drop; }; }\n"
)


def netns(host):
    return os.stat(f"/run/netns/{host.name}").st_ino


def quieten(hosts):
    """Leaves only the test's own packets on the wire: no IPv6 chatter, and no ARP."""
    for n, host in enumerate(hosts):
        # Even with no address, IPv6 would report its multicast groups for a second or two.
        host.run("tee", "/proc/sys/net/ipv6/conf/wire/disable_ipv6", input="1")
        script = f"""
            link set wire down
            link set wire address 02:00:00:00:00:0{n}
            link set wire up
            neighbour add {hosts[1 - n].address} dev wire lladdr 02:00:00:00:00:0{1 - n}
        """
        host.run("ip", "-batch", "-", input=script)


def rows(recording, table, **wanted):
    return [row for row in recording.report["network"][table] if wanted.items() <= row.items()]


def interface(recording, host, name="wire"):
    [row] = rows(recording, "interfaces", netns=netns(host), name=name)
    return row


def link_counts(host, name="wire"):
    return json.loads(host.run("ip", "-j", "-s", "link", "show", name))[0]["stats64"]


def open_files(recording):
    for fd in Path(f"/proc/{recording.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            yield os.readlink(fd)


def watched_namespaces(recording):
    return sum("/net/dev" in name for name in open_files(recording))
