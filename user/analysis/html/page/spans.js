// Draws and describes a track of spans, below its thread's states if it has them.
import { fitText, hatch } from "./canvas.js";
import { ON_PASTEL, STATES } from "./colors.js";
import { count, counted, duration, moment, percent } from "./format.js";
import { firstEndingFrom, itemAt } from "./tracks.js";

const SPAN_HEIGHT = 17;
const STATE_HEIGHT = 9;
const TRACK_PADDING = 4;
// Anything narrower shares a column of pixels with its neighbours.
const NARROW = 1.5;
export const FOLDED_ROWS = 8;

function linesOf(track) {
  const rows = track.unfolded ? track.rows : track.rows.slice(0, FOLDED_ROWS);
  let bottom = TRACK_PADDING;
  return [...track.states, ...rows].map((items, i) => {
    const ofStates = i < track.states.length;
    const height = ofStates ? STATE_HEIGHT : SPAN_HEIGHT;
    bottom += height;
    return { items, ofStates, top: bottom - height, height: height - 1 };
  });
}

export function spansHeight(track) {
  const { top, height } = linesOf(track).at(-1);
  return top + height + TRACK_PADDING;
}

function stateTimes(item) {
  return item.parts ?? STATES.map((state) => (state === item.label.name ? item.busy : 0));
}

// What is missing from `whole` was not measured, and stays empty.
function fillStates(pen, theme, { top, height }, x, width, times, whole) {
  let y = top + height;
  for (const [i, state] of STATES.entries()) {
    // However brief, a turn on a CPU or a wait for one stays visible.
    const least = times[i] && state !== "blocked" ? 1 : 0;
    const part = Math.min(y - top, Math.max(least, (height * times[i]) / (whole || 1)));
    y -= part;
    pen.fillStyle = theme[state];
    if (part) pen.fillRect(x, y, width, part);
  }
}

const spanColor = (theme, track, label) => (track.kind === "losses" ? theme.bad : label.color);
const fullness = (share) => 0.4 + 0.6 * Math.min(1, share);

function drawWide(pen, theme, track, line, item, x, width) {
  const { top, height } = line;
  const merged = item.count > 1;
  if (line.ofStates) {
    fillStates(pen, theme, line, x, width, stateTimes(item), item.end - item.start);
  } else {
    pen.globalAlpha = merged ? fullness(item.busy / (item.end - item.start)) : 1;
    pen.fillStyle = spanColor(theme, track, item.label);
    pen.fillRect(x, top, width > 4 ? width - 0.5 : width, height);
    pen.globalAlpha = 1;
  }
  if (merged) hatch(pen, x, top, width, height);
  if (line.ofStates) return;
  const several = () => `${count(item.count)} ${item.mixed ? "spans" : `× ${item.label.name}`}`;
  fitText(pen, merged ? several() : item.label.text, x, top + height / 2 + 1, width, ON_PASTEL);
}

function drawColumn(pen, theme, track, line, { x, widest, busy, times }, pixel) {
  if (line.ofStates) return fillStates(pen, theme, line, x, 1, times, pixel);
  const { label } = widest;
  pen.fillStyle = spanColor(theme, track, label);
  pen.globalAlpha = label.instant ? 1 : fullness(busy / pixel);
  pen.fillRect(x, line.top, label.instant ? 2 : 1, line.height);
  pen.globalAlpha = 1;
}

function drawLine(pen, theme, view, track, line) {
  const { items } = line;
  const pixel = view.span / view.width;
  let column = null;
  const flush = () => column && drawColumn(pen, theme, track, line, column, pixel);
  for (let i = firstEndingFrom(items, view.start); items[i]?.start <= view.end; i++) {
    const item = items[i];
    const left = view.clippedX(item.start);
    const right = view.clippedX(item.end);
    if (right - left >= NARROW) {
      drawWide(pen, theme, track, line, item, left, right - left);
      continue;
    }
    for (let x = Math.floor(left); x === Math.floor(left) || x < right; x++) {
      if (column?.x !== x) {
        flush();
        column = { x, widest: item, busy: 0, times: [0, 0, 0] };
      }
      const part = right > left ? (Math.min(right, x + 1) - Math.max(left, x)) / (right - left) : 1;
      column.busy += item.busy * part;
      if (item.busy > column.widest.busy) column.widest = item;
      if (line.ofStates)
        for (const [s, ns] of stateTimes(item).entries()) column.times[s] += ns * part;
    }
  }
  flush();
}

export function drawSpans(pen, theme, view, track) {
  for (const line of linesOf(track)) drawLine(pen, theme, view, track, line);
}

export function spanAt(view, track, { x, y }) {
  const line = linesOf(track).find(({ top, height }) => y >= top && y <= top + height + 1);
  return line && itemAt(line.items, view.time(x), (3 * view.span) / view.width);
}

function describeBlock(item) {
  const { label, length, parts } = item;
  const place = [
    ["Start", moment(item.exact)],
    ["Length", duration(length)],
  ];
  const notes = ["Merged to keep the page small. 'ebprof export' has each one."];
  const timed = (ns) => `${duration(ns)} · ${percent(ns / (Number(length) || 1))}`;
  if (parts) {
    const times = STATES.map((state, i) => [state, timed(parts[i])]);
    return { title: counted(item.count, "state"), facts: [...place, ...times], notes };
  }
  const longest = `${duration(item.longest)}${item.mixed ? ` · ${label.name}` : ""}`;
  return {
    title: item.mixed ? counted(item.count, "span") : `${count(item.count)} × ${label.name}`,
    facts: [...place, ["Covered", timed(item.busy)], ["Longest", longest]],
    notes,
  };
}

export function describeSpan(item) {
  if (!item) return null;
  if (item.count > 1) return describeBlock(item);
  const { label } = item;
  return {
    title: label.name,
    facts: [
      !label.instant && [
        "Duration",
        `${label.unfinished ? "at least " : ""}${duration(item.length)}`,
      ],
      [label.instant ? "At" : "Start", moment(item.exact)],
      label.category && ["Category", label.category],
    ],
    notes: [label.args, label.lostArgs && "Its arguments were left out to keep the page small."],
  };
}
