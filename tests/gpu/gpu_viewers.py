"""What the real Perfetto, XProf and HolisticTraceAnalysis make of GPU work."""

import collections

LAUNCHES = """
select call.name, work.name, count(*) from flow
join slice call on call.id = slice_out join slice work on work.id = slice_in
where extract_arg(call.arg_set_id, '{0}.correlation')
    = extract_arg(work.arg_set_id, '{0}.correlation')
group by 1, 2
"""


def perfetto_arrows(perfetto, trace):
    """How many go from each name of call to each name of work. Both ends have one correlation."""
    perfetto.load(trace)
    assert perfetto.errors() == []
    assert perfetto.broken_tracks() == []
    rows = perfetto.query(LAUNCHES.format("args" if trace.suffix == ".json" else "debug"))
    assert perfetto.query("select count(*) from flow") == [(sum(row[2] for row in rows),)]
    return {(call, work): count for call, work, count in rows}


def xprof_arrows(xprof, run):
    events = xprof.tool(run, "trace_viewer@")["traceEvents"]
    starts = [event for event in events if event.get("flow_out")]
    calls = {event["bind_id"]: event["name"] for event in starts}
    assert len(calls) == len(starts)
    return collections.Counter(
        (calls[event["bind_id"]], event["name"]) for event in events if event.get("flow_in")
    )


def hta(folder):
    from hta.trace_analysis import TraceAnalysis  # slow, so not while tests are collected

    return TraceAnalysis(trace_dir=str(folder), include_last_profiler_step=True)


def hta_kernels(analysis, rank=0):
    """Each name's type, and its microseconds in all."""
    _, table = analysis.get_gpu_kernel_breakdown(visualize=False)
    rows = table[table["rank"] == rank].to_dict("records")
    return {row["name"]: (row["kernel_type"], row["sum (us)"]) for row in rows}
