// The sections that are tables: operations, threads, ranks, GPUs and connections.
import { sum } from "./data.js";
import { el, note, section } from "./dom.js";
import { bytes, count, counted, duration, percent, plain, rate } from "./format.js";
import { table } from "./table.js";

// Of a connection's life. A limit that held for less does not explain its speed.
const NOTABLE_LIMIT = 0.1;

export const timeColumn = (key, title, more) => ({ key, title, format: duration, ...more });
const tag = (text) => el("span.tag", text);
const filterFor = (rows, label) => (rows.length > 10 ? label : null);

export const leftOutNote = (rows, noun, more = "") =>
  rows.leftOut > 0 && note(`${counted(rows.leftOut, noun)} did not fit${more}; --json has all.`);

export function operationsSection({ ops, ops_self_ns: allSelf }) {
  if (!ops.length) return null;
  const name = (op) => [
    op.name,
    op.recursive && tag("recursive"),
    op.unfinished > 0 && tag(`${count(op.unfinished)} unfinished`),
  ];
  const columns = [
    { key: "name", title: "Name", long: true, show: name },
    { key: "cat", title: "Category" },
    { key: "count", title: "Count", format: count },
    timeColumn("wall_ns", "Total", {
      bar: true,
      help: "Summed over threads; recursion counts once",
    }),
    timeColumn("self_ns", "Self", { bar: true, help: "Less the time of the spans within it" }),
    timeColumn("gpu_ns", "GPU", { optional: true, help: "The GPU work launched within it" }),
    timeColumn("mean_ns", "Mean"),
    timeColumn("p50_ns", "p50"),
    timeColumn("p99_ns", "p99"),
    timeColumn("max_ns", "Max"),
  ];
  const rest = duration(Math.max(0, allSelf - sum(ops.map((op) => op.self_ns))));
  return section(
    "operations",
    "Operations",
    table(ops, columns, { filter: "Filter by name or category", sortedBy: "wall_ns" }),
    leftOutNote(ops, "smaller operation", `, with ${rest} of self time`),
  );
}

export function threadsSection({ threads }) {
  if (threads.every((thread) => (thread.running_ns ?? thread.wait_reason) === null)) return null;
  const columns = [
    { key: "name", title: "Thread" },
    { key: "pid", title: "PID", format: plain },
    { key: "tid", title: "TID", format: plain },
    timeColumn("running_ns", "Running", { bar: true }),
    timeColumn("runnable_ns", "Runnable", { bar: true, help: "Waiting for a CPU" }),
    timeColumn("blocked_ns", "Blocked", { bar: true }),
    timeColumn("gil_wait_ns", "GIL wait", { optional: true }),
    { key: "preemptions", title: "Preemptions", format: count },
    { key: "wait_reason", title: "At the end, waiting for", optional: true, long: true },
  ];
  return section(
    "threads",
    "Threads",
    table(threads, columns, { filter: filterFor(threads, "Filter by name") }),
    leftOutNote(threads, "idler thread"),
  );
}

export function ranksSection({ ranks }) {
  if (!ranks || ranks.length < 2) return null;
  const why = (rank) => [
    [rank.cause, rank.cause_in].filter(Boolean).join(" in "),
    rank.late && tag(rank.never_arrived ? "never arrived" : "late"),
  ];
  const each = "for each step, or for each collective if there are no steps";
  const columns = [
    { key: "rank", title: "Rank", format: plain },
    { key: "host", title: "Host" },
    { key: "node", title: "Node" },
    { key: "pod", title: "Pod" },
    { key: "pid", title: "PID", format: plain },
    timeColumn("step_ns", "Step"),
    { key: "matched", title: "Collectives", format: count, help: "Matched with another rank's" },
    { key: "times_last", title: "Last", format: count, help: "How often it arrived last" },
    timeColumn("lateness_ns", "Late by", { bar: true, help: `Behind the early ranks, ${each}` }),
    timeColumn("waiting_ns", "Waits", { bar: true, help: `For later ranks, ${each}` }),
    { key: "late", title: "Late because of", show: why },
  ].map((column) => ({ ...column, optional: true }));
  return section(
    "ranks",
    "Ranks",
    table(ranks, columns, { filter: filterFor(ranks, "Filter by host"), sortedBy: "lateness_ns" }),
    leftOutNote(ranks, "more rank"),
  );
}

export function gpusSection({ gpus }) {
  if (!gpus?.length) return null;
  const columns = [
    { key: "index", title: "GPU", optional: true },
    { key: "name", title: "Model" },
    { key: "address", title: "Address" },
    ...[
      { key: "busy_share", title: "Busy", format: percent, help: "With the target's work" },
      timeColumn("kernel_ns", "Kernels"),
      timeColumn("collective_ns", "Collectives"),
      timeColumn("copy_ns", "Copies"),
      { key: "htod_bytes", title: "To device", format: bytes },
      { key: "htod_bytes_per_s", title: "at", format: rate },
      { key: "dtoh_bytes", title: "To host", format: bytes },
      { key: "dtoh_bytes_per_s", title: "at", format: rate },
      { key: "pcie_path_bytes_per_s", title: "PCIe allows", format: rate },
    ].map((column) => ({ ...column, optional: true })),
  ];
  return section(
    "gpus",
    "GPUs",
    table(gpus, columns),
    gpus.every((gpu) => gpu.busy_share === null) && note("No work was recorded; --gpu records it."),
    leftOutNote(gpus, "more GPU"),
  );
}

function limitOf(flow) {
  const [[ns, name]] = [
    [flow.network_limited_ns, "network"],
    [flow.peer_limited_ns, "peer"],
    [flow.buffer_limited_ns, "send buffer"],
  ].sort((a, b) => b[0] - a[0]);
  const share = flow.duration_ns ? ns / flow.duration_ns : 0;
  const reset = (flow.resets_sent || flow.resets_received) && "reset";
  return [share >= NOTABLE_LIMIT && `${name} ${percent(share)}`, reset].filter(Boolean).join("; ");
}

export function connectionsSection({ "network.flows": flows, "network.protocols": protocols }) {
  if (!flows?.length) return null;
  const unlisted = sum((protocols ?? []).map((protocol) => protocol.unlisted_flows));
  const columns = [
    { key: "peer", title: "Peer", show: (flow) => flow.peer ?? "any" },
    { key: "local", title: "Local" },
    { key: "protocol", title: "Protocol" },
    { key: "pid", title: "PID", format: plain },
    { key: "sent_bytes", title: "Sent", format: bytes, bar: true },
    { key: "received_bytes", title: "Received", format: bytes, bar: true },
    timeColumn("rtt_ns", "RTT"),
    { key: "retransmits", title: "Retransmits", format: count },
    { key: "limit", title: "Limited by" },
  ];
  const rows = flows.map((flow) => ({ ...flow, limit: limitOf(flow) }));
  return section(
    "connections",
    "Connections",
    table(rows, columns, { filter: filterFor(rows, "Filter by address") }),
    leftOutNote(flows, "quieter connection"),
    unlisted > 0 &&
      note(`The recording only summed up ${counted(unlisted, "further connection")}.`),
  );
}
