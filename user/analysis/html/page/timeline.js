// The timeline: groups of tracks on one time axis. Only those in sight are drawn.
import { penFor, pointIn, redrawer } from "./canvas.js";
import { STATES, themeColors } from "./colors.js";
import { button, el, keyEntry, note, searchBox, section } from "./dom.js";
import { count, counted, duration } from "./format.js";
import { addGestures, GESTURE_HELP } from "./gestures.js";
import { describePoint, drawPlot, PLOT_HEIGHT, plotRange } from "./plot.js";
import { drawGrid, drawRuler, RULER_HEIGHT, ticksOf } from "./ruler.js";
import { describeSpan, drawSpans, FOLDED_ROWS, spanAt, spansHeight } from "./spans.js";
import { withTip } from "./tooltip.js";
import { View } from "./view.js";

const FIRST_TRACKS = 5;
const FOCUS_MARGIN = 0.05;

const trackHeight = (track) => (track.points ? PLOT_HEIGHT : spansHeight(track));

function foldButton(track, fit) {
  const text = () => (track.unfolded ? "Fewer rows" : `All ${count(track.rows.length)} rows`);
  return button(text(), (event) => {
    track.unfolded = !track.unfolded;
    event.target.textContent = text();
    fit();
  });
}

function trackElement(track, view) {
  const canvas = el("canvas", { width: 0, height: 0 });
  const itemOf = (event) => !track.points && spanAt(view, track, pointIn(canvas, event));
  const describe = (event) =>
    track.points ? describePoint(view, track, pointIn(canvas, event)) : describeSpan(itemOf(event));
  const zoomToItem = (event) => {
    const item = itemOf(event);
    if (item && item.end > item.start) view.show(item.start, item.end, FOCUS_MARGIN);
    else view.zoom(0.25, pointIn(canvas, event).x);
  };
  const area = el("div.area", withTip(describe), { ondblclick: zoomToItem }, canvas);
  const fit = () => {
    area.style.minHeight = `${trackHeight(track)}px`;
    view.changed();
  };
  const details = [track.points && plotRange(track), track.detail].filter(Boolean).join(" · ");
  const label = el(
    track.leads ? "div.label.leads" : "div.label",
    { title: `${track.title} ${details}${track.leads ? " (the verdict follows it)" : ""}` },
    el("span", track.title),
    el("small", details),
    track.rows?.length > FOLDED_ROWS && foldButton(track, fit),
  );
  fit();
  track.canvas = canvas;
  return el(track.points ? "div.track.plot" : "div.track", label, area);
}

// Returns the group's element, and a function that shows the tracks which match a query.
function groupElement({ title, tracks }, view) {
  const elements = tracks.map((track) => trackElement(track, view));
  const state = { all: false, query: "" };
  const more = button("", () => update({ all: !state.all }));
  const summary = el("summary", title, el("small", count(tracks.length)));
  const element = el(
    "details.group",
    { open: "", ontoggle: view.changed },
    summary,
    elements,
    more,
  );

  function update(change) {
    const { all, query } = Object.assign(state, change);
    const isFirst = (track, i) => i < FIRST_TRACKS && !track.quiet;
    const rest = tracks.filter((track, i) => !isFirst(track, i));
    for (const [i, track] of tracks.entries()) {
      const matches = `${title} ${track.title} ${track.detail}`.toLowerCase().includes(query);
      elements[i].hidden = query ? !matches : !all && !isFirst(track, i);
    }
    const quiet = rest.every((track) => track.quiet) ? ", all 0 or not measured" : "";
    element.hidden = !!query && elements.every((each) => each.hidden);
    more.hidden = !!query || !rest.length;
    more.textContent = all ? "Show fewer" : `Show ${count(rest.length)} more${quiet}`;
    view.changed();
  }
  update({});
  return { element, filter: (query) => update({ query }) };
}

function drawTracks(view, ruler, scroller, tracks) {
  const theme = themeColors();
  const sight = scroller.getBoundingClientRect();
  const label = ruler.previousSibling.offsetWidth;
  const visible = tracks.filter(({ canvas }) => {
    const box = canvas.parentNode.getBoundingClientRect();
    return box.height > 0 && box.bottom > sight.top - 200 && box.top < sight.bottom + 200;
  });
  view.width = Math.max(1, scroller.clientWidth - label);
  const ticks = ticksOf(view);
  drawRuler(penFor(ruler, view.width, RULER_HEIGHT), theme, view, ticks);
  for (const track of tracks) {
    if (visible.includes(track)) {
      const pen = penFor(track.canvas, view.width, trackHeight(track));
      drawGrid(pen, theme, view, ticks, trackHeight(track));
      (track.points ? drawPlot : drawSpans)(pen, theme, view, track);
    } else if (track.canvas.width) {
      track.canvas.width = 0;
    }
  }
}

function timelineKey(tracks) {
  const merged = tracks.some(({ rows = [], states = [] }) =>
    [...rows, ...states].some((row) => row.some((item) => item.count > 1)),
  );
  return el(
    "div.key",
    tracks.some((track) => track.states?.length) &&
      STATES.map((state) => keyEntry(`var(--${state})`, state)),
    merged && el("span", el("i.swatch.merged"), el("a", { href: "#reduced" }, "several, merged")),
  );
}

// Returns the section, and a function that brings a stretch of time into view.
export function timelineSection({ timeline, duration_ns: length }, groups) {
  const tracks = groups.flatMap((group) => group.tracks);
  if (!tracks.length)
    return { element: section("timeline", "Timeline", note("No event was recorded.")) };

  const ruler = el("canvas");
  const extent = el("output");
  const scroller = el("div.tracks", { tabindex: 0, role: "group", "aria-label": GESTURE_HELP });
  const redraw = redrawer(scroller, () => {
    extent.value = `${duration(view.span)} in view`;
    drawTracks(view, ruler, scroller, tracks);
  });
  const view = new View(Number(length), redraw);
  const parts = groups.map((group) => groupElement(group, view));
  const frame = el("div.frame", el("div.ruler", el("div.label", extent), ruler), scroller);
  const stepButton = (text, range) =>
    range && button(text, () => view.show(...range.map(Number), FOCUS_MARGIN));
  const toolbar = el(
    "div.toolbar",
    button("+", () => view.zoom(0.5), { "aria-label": "Zoom in" }),
    button("−", () => view.zoom(2), { "aria-label": "Zoom out" }),
    button("All", () => view.show(0, view.length)),
    stepButton("Slowest step", timeline.slowest),
    stepButton("Median step", timeline.median),
    timelineKey(tracks),
    searchBox(`Filter ${counted(tracks.length, "track")}`, (query) => {
      for (const part of parts) part.filter(query);
    }),
  );
  const element = section("timeline", "Timeline", toolbar, frame, note(GESTURE_HELP));
  scroller.append(...parts.map((part) => part.element));
  scroller.addEventListener("scroll", redraw);
  addGestures(view, element, frame, ruler);

  function showTime(start, end) {
    view.show(start, end, FOCUS_MARGIN);
    scroller.focus({ preventScroll: true });
    element.scrollIntoView({ block: "nearest" });
  }
  return { element, showTime };
}
