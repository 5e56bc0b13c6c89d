// Where the figures come from, what the page lacks, and what it reduced.
import { sum } from "./data.js";
import { el, note, section } from "./dom.js";
import { count, counted } from "./format.js";
import { startTime } from "./header.js";
import { table } from "./table.js";
import { leftOutNote } from "./tables.js";

function mergedSpans(tracks, { slowest, median }) {
  const byTrack = tracks.map(({ rows = [], states = [] }) => [...rows, ...states].flat());
  const items = byTrack.flat();
  const blocks = items.filter((item) => item.count > 1);
  if (!blocks.length) return [];
  const total = (list) => count(sum(list.map((item) => item.count)));
  const step = (name, range) => {
    if (!range) return null;
    const isMerged = (item) => item.count > 1 && item.start < range[1] && item.end > range[0];
    const merged = byTrack.filter((track) => track.some(isMerged)).length;
    return `${name} has every span${merged ? `, except in ${counted(merged, "track")}` : ""}.`;
  };
  return [
    `${total(blocks)} of the timeline's ${total(items)} spans and states are merged into ` +
      `${counted(blocks.length, "hatched block")}.`,
    step("The slowest step", slowest),
    step("The median step", median),
  ];
}

function reductions({ timeline }, groups, graphs) {
  const tracks = groups.flatMap((group) => group.tracks);
  const deep = tracks.filter((track) => track.overflows).length;
  const summed = timeline.other_states.tracks + timeline.other_spans.tracks;
  const plots = tracks.filter((track) => track.points?.some((point) => point.count > 1)).length;
  const pruned = graphs.filter(({ nodes }) => nodes.some(({ kind }) => kind === "rest"));
  return [
    ...mergedSpans(tracks, timeline),
    deep && `In ${counted(deep, "track")}, the last row holds all the spans that found no other.`,
    summed && `The least busy tracks, ${count(summed)} of them, are only summed up in plots.`,
    timeline.lost_names && `Names are left out of ${counted(timeline.lost_names, "span")}.`,
    timeline.lost_arguments &&
      `Arguments are left out of ${counted(timeline.lost_arguments, "span")}.`,
    plots && `In ${counted(plots, "plot")}, samples are merged. The lowest and highest are kept.`,
    timeline.plots_left_out &&
      `There is no plot for ${counted(timeline.plots_left_out, "counter")}.`,
    ...pruned.map(
      ({ title }) => `The flame graph "${title}" merges its smallest and deepest calls.`,
    ),
  ].filter(Boolean);
}

function absences(data, graphs) {
  const why = (name, found) => {
    const source = data.sources.find((each) => each.name === name);
    if (!source) return data.format ? "the trace has none" : `the source ${name} was not on`;
    return source.reason ?? found;
  };
  const hasPcie = data["pcie.devices"]?.length || data["pcie.bridges"]?.length;
  return [
    !data.steps[0].count && "Steps: none was marked or found. --step NAME makes a span the step.",
    !graphs.length &&
      `Flame graph: no thread has spans. As to samples, ${why("samples", "none was taken")}.`,
    data.threads.every((thread) => thread.running_ns === null) &&
      `Thread states: ${why("sched", "none was seen")}.`,
    !data.ops.length && "Operations: no span was recorded.",
    !data["network.flows"]?.length && `Connections: ${why("net", "the target had none")}.`,
    !hasPcie && `PCIe: ${why("pcie", "no device was found")}.`,
  ].filter(Boolean);
}

function factList(data) {
  const facts = [
    ["Started", startTime(data)],
    ["Host", data.host],
    ["Linux", data.kernel],
    ...data.labels.map(({ pid, key, value }) => [pid ? `${key} (pid ${pid})` : key, value ?? ""]),
    ...data.processes.map(({ pid, name, command_line: line }) => [`pid ${pid}`, line ?? name]),
  ].filter(([, value]) => value !== null);
  return el(
    "dl.list",
    facts.map(([name, value]) => [el("dt", name), el("dd", value)]),
  );
}

export function recordingSection(data, groups, graphs) {
  const levels = { ok: "good", partial: "warn", unavailable: "bad" };
  const lost = (s) => `${s.lost_unknown && s.lost !== null ? "≥ " : ""}${count(s.lost)}`;
  const columns = [
    { key: "name", title: "Source" },
    { key: "status", title: "Status", show: (s) => el(`span.tag.${levels[s.status]}`, s.status) },
    { key: "events", title: "Events", format: count },
    { key: "lost", title: "Lost", format: count, show: lost },
    { key: "reason", title: "Note", long: true, optional: true, show: (s) => s.reason },
  ];
  const bullets = (lines) =>
    el(
      "ul",
      lines.map((line) => el("li", line)),
    );
  const reduced = reductions(data, groups, graphs);
  const absent = absences(data, graphs);
  return section(
    "recording",
    "Recording",
    factList(data),
    leftOutNote(data.labels, "more label"),
    leftOutNote(data.processes, "more command line"),
    data.sources.length > 0 && table(data.sources, columns),
    leftOutNote(data.sources, "more source"),
    absent.length > 0 && [el("h3", "Not on this page"), bullets(absent)],
    el(
      "div",
      { id: "reduced" },
      el("h3", "Reduced to keep the page under 5 MB"),
      reduced.length ? bullets(reduced) : el("p", "Nothing in the timeline or the flame graphs."),
      note("Long names and arguments are shortened. The other figures count every event."),
    ),
  );
}
