"""Reads each exported format without ebprof's code, into events that can be compared.

The protobuf formats are parsed with their owners' schemas. Times are CLOCK_BOOTTIME nanoseconds.
"""

import collections
import dataclasses
import decimal
import functools
import importlib.util
import json
import mmap
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.unknown_fields import UnknownFieldSet
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as perfetto

STAND_IN = 10_000_000
BOOTTIME = 6
STACKS_ROW = "stacks"  # in Perfetto; test_stack_formats.py reads it


@dataclasses.dataclass
class Event:
    name: str
    cat: str
    tid: int | None  # None unless it is on a thread's own row
    start: int
    end: int  # equal to start for an instant
    args: dict


@dataclasses.dataclass
class Trace:
    events: list = dataclasses.field(default_factory=list)
    # Each name's (time, value) samples.
    counters: dict = dataclasses.field(default_factory=lambda: collections.defaultdict(list))

    def named(self, name):
        return [event for event in self.events if event.name == name]

    def of_thread(self, tid):
        return [event for event in self.events if event.tid == tid]


def strict_json(data, **options):
    """Unlike Python's default, and like a browser, this refuses NaN and invalid UTF-8."""

    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(data.decode("utf-8"), parse_constant=refuse, **options)


def nesting(events):
    """(depth, name) for each event of one thread, in order. Fails if two half overlap."""
    ends, result = [], []
    for event in sorted(events, key=lambda event: (event.start, -event.end)):
        while ends and ends[-1] <= event.start:
            ends.pop()
        assert not ends or event.end <= ends[-1], f"{event} half overlaps another"
        result.append((len(ends), event.name))
        ends.append(event.end)
    return result


def read_chrome(path):
    document = strict_json(Path(path).read_bytes(), parse_float=decimal.Decimal)
    trace = Trace()
    for item in document["traceEvents"]:
        if item["ph"] in ("M", "s", "f"):  # names of rows, and the ends of arrows
            continue
        if item.get("cat") == "sample":  # stacks, which each format has in a form of its own
            continue
        start = document["metadata"].get("base_boot_ns", 0) + int(item["ts"] * 1000)
        args = {
            key: float(value) if isinstance(value, decimal.Decimal) else value
            for key, value in item.get("args", {}).items()
        }
        if item["ph"] == "C":
            (value,) = args.values()
            trace.counters[item["name"]].append((start, value))
            continue
        own = item["tid"] < STAND_IN and item.get("s") != "p"
        end = start + int(item.get("dur", 0) * 1000)
        trace.events.append(
            Event(item["name"], item["cat"], item["tid"] if own else None, start, end, args)
        )
    return trace


@functools.cache
def xspace_class():
    """The xprof package has the schema only as a descriptor inside its native library."""
    package = Path(importlib.util.find_spec("xprof").origin).parent
    with open(package / "convert/profiler_plugin_c_api.so", "rb") as file:
        library = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    start = library.find(b'\n"tsl/profiler/protobuf/xplane.proto\x12')
    end = library.find(b"b\x06proto3", start) + len(b"b\x06proto3")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorProto.FromString(library[start:end]))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("tensorflow.profiler.XSpace"))


def xspace_files(logdir):
    return sorted(Path(logdir).glob("plugins/profile/*/*.xplane.pb"))


def parse_xspace(path):
    return xspace_class().FromString(Path(path).read_bytes())


def xstats(plane, stats):
    def value(stat):
        if stat.HasField("ref_value"):
            return plane.stat_metadata[stat.ref_value].name
        return getattr(stat, stat.WhichOneof("value"))

    named = {plane.stat_metadata[stat.metadata_id].name: value(stat) for stat in stats}
    assert len(named) == len(stats), "a key appears twice"
    return named


def read_xspace(*paths):
    trace = Trace()
    for space in map(parse_xspace, paths):
        (environment,) = (plane for plane in space.planes if plane.name == "Task Environment")
        base = xstats(environment, environment.stats).get("base_boot_ns", 0)
        for plane in space.planes:
            for line in plane.lines:
                read_xline(trace, plane, line, base + line.timestamp_ns)
    return trace


def read_xline(trace, plane, line, base):
    offsets = [event.offset_ps for event in line.events]
    assert offsets == sorted(offsets), f"{line.name} is not in order"
    for event in line.events:
        kind = plane.event_metadata[event.metadata_id]
        start = base + event.offset_ps // 1000
        args = xstats(plane, event.stats)
        if line.name == "_counters_":
            trace.counters[kind.name].append((start, args["value"]))
            continue
        cat = xstats(plane, kind.stats).get("cat", "")
        tid = line.id if line.id < STAND_IN else None
        end = start + event.duration_ps // 1000
        trace.events.append(Event(kind.display_name or kind.name, cat, tid, start, end, args))


class Sequence:
    """What one of Perfetto's packet sequences has defined so far."""

    def __init__(self):
        self.texts = {}
        self.defaults = perfetto.TracePacketDefaults()
        self.now = None

    def take(self, packet):
        """Returns the packet's time."""
        if packet.HasField("trace_packet_defaults"):
            self.defaults = packet.trace_packet_defaults
        for table, entries in packet.interned_data.ListFields():
            if table.name in ("event_categories", "event_names", "debug_annotation_names"):
                self.texts.update({(table.name, entry.iid): entry.name for entry in entries})
        for clock in packet.clock_snapshot.clocks:
            if clock.clock_id == BOOTTIME:
                self.now = clock.timestamp
        if (packet.timestamp_clock_id or self.defaults.timestamp_clock_id or BOOTTIME) == BOOTTIME:
            return packet.timestamp
        self.now += packet.timestamp
        return self.now

    def event(self, message, tid, time):
        args = {
            self.texts["debug_annotation_names", item.name_iid]: getattr(
                item, item.WhichOneof("value")
            )
            for item in message.debug_annotations
        }
        cat = "".join(self.texts["event_categories", iid] for iid in message.category_iids)
        return Event(self.texts["event_names", message.name_iid], cat, tid, time, time, args)


def read_perfetto(path):
    trace, tracks = Trace(), {}
    sequences = collections.defaultdict(Sequence)
    open_spans = collections.defaultdict(list)
    for packet in perfetto.Trace.FromString(Path(path).read_bytes()).packet:
        assert not UnknownFieldSet(packet), packet
        sequence = sequences[packet.trusted_packet_sequence_id]
        time = sequence.take(packet)
        if packet.HasField("track_descriptor"):
            tracks[packet.track_descriptor.uuid] = packet.track_descriptor
        if not packet.HasField("track_event"):
            continue
        message = packet.track_event
        track = tracks[message.track_uuid or sequence.defaults.track_event_defaults.track_uuid]
        if track.name == STACKS_ROW:
            continue
        if message.type == message.TYPE_COUNTER:
            trace.counters[track.name].append((time, message.double_counter_value))
        elif message.type == message.TYPE_SLICE_END:
            open_spans[track.uuid].pop().end = time
        else:
            trace.events.append(sequence.event(message, track.thread.tid or None, time))
            if message.type == message.TYPE_SLICE_BEGIN:
                open_spans[track.uuid].append(trace.events[-1])
    assert not any(open_spans.values()), "a span never ends"
    return trace


FORMATS = ("chrome", "xspace", "perfetto")


def read(folder, format_name):
    """Reads one format from an output folder."""
    if format_name == "xspace":
        assert xspace_files(folder)
        return read_xspace(*xspace_files(folder))
    if format_name == "chrome":
        return read_chrome(Path(folder) / "trace.json")
    return read_perfetto(Path(folder) / "trace.pftrace")
