// Draws and describes a counter. Where it was not measured, nothing is drawn.
import { counted, moment, quantity } from "./format.js";
import { firstEndingFrom, itemAt } from "./tracks.js";

export const PLOT_HEIGHT = 42;
const PLOT_MARGIN = 5;

// The lowest and highest value in each column of pixels; NaN where there is none.
function envelope(view, points) {
  const columns = Math.ceil(view.width);
  const lows = new Float64Array(columns).fill(NaN);
  const highs = new Float64Array(columns).fill(NaN);
  const cover = (start, end, low, high) => {
    if (low === null || end < view.start) return;
    const first = Math.max(0, Math.min(columns - 1, Math.floor(view.x(start))));
    const last = Math.min(columns - 1, Math.max(first, Math.ceil(view.x(end)) - 1));
    for (let x = first; x <= last && start <= view.end; x++) {
      if (!(lows[x] <= low)) lows[x] = low;
      if (!(highs[x] >= high)) highs[x] = high;
    }
  };
  for (let i = firstEndingFrom(points, view.start); points[i]?.start <= view.end; i++) {
    const point = points[i];
    cover(point.start, point.last, point.min, point.max);
    cover(point.last, point.end, point.value, point.value);
  }
  return { lows, highs };
}

export function drawPlot(pen, theme, view, track) {
  // Halves, since the distance between two finite values can overflow.
  const floor = Math.min(0, track.min) / 2;
  const range = Math.max(0, track.max) / 2 - floor || 1;
  const y = (value) =>
    PLOT_HEIGHT - PLOT_MARGIN - ((value / 2 - floor) / range) * (PLOT_HEIGHT - 2 * PLOT_MARGIN);
  const { lows, highs } = envelope(view, track.points);
  pen.fillStyle = theme.accent;
  for (const [x, low] of lows.entries()) {
    if (Number.isNaN(low)) continue;
    // The band reaches to the column before, unless that is a gap.
    const top = y(lows[x - 1] > highs[x] ? lows[x - 1] : highs[x]);
    const bottom = y(highs[x - 1] < low ? highs[x - 1] : low);
    pen.globalAlpha = 0.18;
    pen.fillRect(x, y(highs[x]), 1, y(0) - y(highs[x]));
    pen.globalAlpha = 0.4;
    pen.fillRect(x, top, 1, bottom - top);
    pen.globalAlpha = 1;
    const alone = !Number.isFinite(lows[x - 1]) && !Number.isFinite(lows[x + 1]);
    if (alone) pen.fillRect(x - 1, y(highs[x]) - 1.5, 3, 3);
    else pen.fillRect(x, y(highs[x]) - 0.75, 1, 1.5);
  }
}

export function plotRange({ min, max, unit }) {
  if (min > max) return "not measured";
  if (min < 0 && min < max) return `${quantity(min, unit)} to ${quantity(max, unit)}`;
  return min === max ? quantity(max, unit) : `peak ${quantity(max, unit)}`;
}

export function describePoint(view, track, { x }) {
  const time = view.time(x);
  const point = itemAt(track.points, time, (2 * view.span) / view.width);
  const facts = [["At", moment(Math.round(Math.max(0, time)))]];
  const value = (number) => quantity(number, track.unit);
  if (point?.count > 1 && point.min !== null) {
    facts.unshift(["Lowest", value(point.min)], ["Highest", value(point.max)]);
    const gaps = point.hasGap ? " Some of that time was not measured." : "";
    return {
      title: track.title,
      facts,
      notes: [`${counted(point.count, "sample")}, merged.${gaps}`],
    };
  }
  const known = point && point.value !== null;
  const text = known && (track.unit ? value(point.value) : String(point.value));
  return { title: track.title, facts: [["Value", text || "not measured"], ...facts] };
}
