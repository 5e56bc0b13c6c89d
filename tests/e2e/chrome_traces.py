"""Makes Chrome JSON for ebprof to read, and adds one up as a plain script would."""

import gzip
import json
from collections import Counter, defaultdict
from decimal import Decimal

from harness import report


def span(name, ts, dur, cat="scope", pid=1, tid=1, **args):
    return event("X", name, ts, cat, pid, tid, **args) | {"dur": dur}


def event(phase, name, ts, cat="scope", pid=1, tid=1, **args):
    return {"ph": phase, "name": name, "cat": cat, "pid": pid, "tid": tid, "ts": ts, "args": args}


def title(kind, name, pid=1, tid=1):
    return {"ph": "M", "name": f"{kind}_name", "pid": pid, "tid": tid, "args": {"name": name}}


def totals(result):
    """(count, ns) by name, from a report."""
    counts, times = Counter(), Counter()
    for op in result["ops"]:
        counts[op["name"]] += op["count"]
        times[op["name"]] += op["total_ns"]
    return {name: (counts[name], times[name]) for name in counts}


def plain_totals(path, rename=lambda name: name):
    """The same, from a file whose B and E events are in order."""
    with (gzip.open if str(path).endswith(".gz") else open)(path, "rb") as file:
        document = json.load(file, parse_float=Decimal)
    found, begun = defaultdict(list), defaultdict(list)
    for item in document["traceEvents"] if isinstance(document, dict) else document:
        if item.get("ph") == "X":
            found[rename(item["name"])].append(round(item["dur"] * 1000))
        elif item.get("ph") == "B":
            begun[item["tid"]].append(round(item["ts"] * 1000))
        elif item.get("ph") == "E":
            found[rename(item["name"])].append(round(item["ts"] * 1000) - begun[item["tid"]].pop())
    return {name: (len(times), sum(times)) for name, times in found.items()}


def report_of_real(path, producer, rename=lambda name: name):
    """The report on a trace that a framework wrote, once its totals are known to be right."""
    result = report(path)
    assert result["producer"] == producer
    assert (result["lost"], result["truncated"], result["warnings"]) == (0, False, [])
    assert totals(result) == plain_totals(path, rename)
    return result
