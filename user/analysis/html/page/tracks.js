// Unpacks the timeline's data into tracks, and puts those in groups. See blocks.h and plots.c.
import { NEUTRAL, nameColor } from "./colors.js";
import { count, counted } from "./format.js";

function readLabels({ labels, names }) {
  return labels.map(([number, flags, args]) => {
    const [name, category] = names[number] ?? ["(name left out)", null];
    const [instant, unfinished, step, wait, lostArgs] = [1, 2, 4, 8, 16].map((bit) => flags & bit);
    const color = wait || !number ? NEUTRAL : nameColor(name);
    const stepNumber = step && args?.match(/step_num: (-?\d+)/)?.[1];
    const text = stepNumber ? `${name} ${stepNumber}` : name;
    return { name, text, category, args, color, instant, unfinished, lostArgs };
  });
}

// `start` and `end` are for drawing, and `exact` and `length` for telling.
function readRow(numbers, labels, ofStates) {
  const items = [];
  for (let i = 0, time = 0n; i < numbers.length; ) {
    const exact = time + BigInt(numbers[i++]);
    const length = numbers[i++];
    const label = numbers[i++];
    time = exact + BigInt(length);
    const item = { exact, length, start: Number(exact), end: Number(time), count: 1 };
    item.label = labels[label < 0 ? -1 - label : label];
    item.busy = Number(length);
    if (label < 0) {
      const [spans, ...rest] = numbers.slice(i, i + 4).map(Number);
      const [busy, longest, mixed] = rest;
      Object.assign(item, { count: spans }, ofStates ? { parts: rest } : { busy, longest, mixed });
      i += 4;
    }
    items.push(item);
  }
  return items;
}

function readSpanTracks(timeline) {
  const labels = readLabels(timeline);
  const tracks = new Map();
  for (const [i, raw] of timeline.tracks.toSorted((a, b) => a.rank - b.rank).entries()) {
    const ofStates = raw.kind === "states";
    const kind = ofStates ? "thread" : raw.kind;
    const key = kind === "thread" ? `${raw.pid}/${raw.tid}` : i;
    const detail = kind === "thread" ? String(raw.tid) : raw.pid ? `pid ${raw.pid}` : "";
    if (!tracks.has(key))
      tracks.set(key, { kind, title: raw.title, detail, leads: raw.leads, states: [], rows: [] });
    const rows = raw.rows.map((row) => readRow(row, labels, ofStates));
    Object.assign(
      tracks.get(key),
      ofStates ? { states: rows } : { rows, overflows: raw.overflows },
    );
  }
  return [...tracks.values()];
}

// A point's samples lie from `start` to `last`, and its `value` stands from there to `end`.
function readPoints({ points: raw, until }) {
  const points = [];
  for (let i = 0, time = 0; i < raw.length; ) {
    const merged = Array.isArray(raw[i]);
    const [gap, value, length = 0, samples = 1, min = value, max = value, hasGap] = merged
      ? raw[i]
      : raw.slice(i, i + 2);
    const start = time + Number(gap);
    i += merged ? 1 : 2;
    time = start + Number(length);
    if (points.length) points.at(-1).end = start;
    const end = Math.max(time, Number(until));
    points.push({ start, last: time, end, value, count: samples, min, max, hasGap });
  }
  return points;
}

function plotTrack(title, detail, unit, source, points) {
  const known = points.filter((point) => point.min !== null);
  const min = known.reduce((least, point) => Math.min(least, point.min), Infinity);
  const max = known.reduce((most, point) => Math.max(most, point.max), -Infinity);
  const quiet = !known.length || (min === 0 && max === 0);
  return { kind: "plot", title, detail, unit, source, points, min, max, quiet };
}

function crowdTrack({ tracks, events, cell_ns: cell, means }, noun, what, until) {
  const points = means.map((value, i) => {
    const start = i * cell;
    const end = Math.min(start + Number(cell), until);
    return { start, last: start, end, value, min: value, max: value, count: 1 };
  });
  const title = `${counted(tracks, `further ${noun}`)}: how many ${what}`;
  return tracks && plotTrack(title, `${count(events)} events, summed`, null, "crowd", points);
}

const GROUPS = [
  ["Lost events", ({ kind }) => kind === "losses"],
  ["Threads", ({ kind }) => kind === "thread"],
  ["Summed up", ({ source }) => source === "crowd"],
  ["Devices", ({ kind }) => kind === "device"],
  ["GPU counters", ({ source }) => source === "nvml" || source === "cupti"],
  ["Network", ({ source }) => source === "net"],
  ["PCIe", ({ source, title }) => source === "pcie" || (source && /^pcie/i.test(title))],
  ["Storage", ({ source }) => source === "io"],
  ["Other events", ({ kind }) => kind === "async"],
  ["Counters", () => true],
];

export function readGroups({ timeline, duration_ns: length }) {
  const plots = timeline.plots
    .toSorted((a, b) => !!a.source - !!b.source || !a.pid - !b.pid || a.order - b.order)
    .map((p) => plotTrack(p.name, p.pid ? `pid ${p.pid}` : "", p.unit, p.source, readPoints(p)));
  const tracks = [
    ...readSpanTracks(timeline),
    crowdTrack(timeline.other_states, "thread", "were seen to run", Number(length)),
    crowdTrack(timeline.other_spans, "track", "were in a span", Number(length)),
    ...plots.toSorted((a, b) => a.quiet - b.quiet || (a.min === a.max) - (b.min === b.max)),
  ].filter(Boolean);
  const groups = GROUPS.map(([title]) => ({ title, tracks: [] }));
  for (const track of tracks) groups[GROUPS.findIndex(([, has]) => has(track))].tracks.push(track);
  return groups.filter((group) => group.tracks.length);
}

// The index of the first item that ends at `time` or later.
export function firstEndingFrom(items, time) {
  let low = 0;
  for (let high = items.length; low < high; ) {
    const middle = (low + high) >> 1;
    if (items[middle].end < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

// The item at `time`, or else the nearest within `slack`.
export function itemAt(items, time, slack) {
  const i = firstEndingFrom(items, time);
  const distance = (item) => Math.max(0, item.start - time, time - item.end);
  return [items[i], items[i - 1]]
    .filter((item) => item && distance(item) <= slack)
    .sort((a, b) => distance(a) - distance(b))[0];
}
