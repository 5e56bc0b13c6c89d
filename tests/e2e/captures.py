"""Reads the records of a whole capture, for what no report says."""

import struct
from pathlib import Path

RECORDER, START = 0, 17
SOCKETS, MARKS = 6, 4


def records(folder):
    """(source, kind, time, the rest) of each."""
    data = (Path(folder) / "capture.ebprof").read_bytes()
    at = 16
    while at < len(data):
        end = at + 24 + struct.unpack_from("<I", data, at + 4)[0]
        at += 24
        while at < end:
            (word,) = struct.unpack_from("<I", data, at)
            size = word & (1 << 30) - 1
            if size == word:
                source, kind, time = struct.unpack_from("<BB6xQ", data, at + 8)
                yield source, kind, time, data[at + 24 : at + 8 + size]
            at += 8 + (size + 7) // 8 * 8


def boot_start(folder):
    """When its window opened, on CLOCK_BOOTTIME."""
    return max(time for *what, time, _ in records(folder) if what == [RECORDER, START])
