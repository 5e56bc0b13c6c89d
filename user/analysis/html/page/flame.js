// The flame graphs, with the callers on top.
import { FRAME_HUES, markMatches } from "./calls.js";
import { fitText, hatch, penFor, pointIn, redrawer } from "./canvas.js";
import { ON_PASTEL, pastel, themeColors } from "./colors.js";
import { button, el, keyEntry, note, searchBox, section } from "./dom.js";
import { counted, duration, percent } from "./format.js";
import { withTip } from "./tooltip.js";

const FRAME_HEIGHT = 18;
const NARROWEST_FRAME = 0.3;

function placeFrames(focus, width) {
  const frames = [];
  for (let node = focus.parent; node; node = node.parent)
    frames.push({ node, x: 0, width, above: true });
  const scale = width / focus.total;
  for (const waiting = [focus]; waiting.length; ) {
    const node = waiting.pop();
    frames.push({ node, x: (node.left - focus.left) * scale, width: node.total * scale });
    for (const child of node.children)
      if (child.total * scale >= NARROWEST_FRAME) waiting.push(child);
  }
  return frames;
}

function drawFrames(canvas, frames, width, searching) {
  const depth = frames.reduce((deepest, { node }) => Math.max(deepest, node.depth), 0);
  const pen = penFor(canvas, width, (depth + 1) * FRAME_HEIGHT);
  const theme = themeColors();
  for (const { node, x, width: wide, above } of frames) {
    const y = node.depth * FRAME_HEIGHT;
    const faint = searching ? !node.matches : above;
    const box = [x, y, wide > 3 ? wide - 1 : wide, FRAME_HEIGHT - 1];
    pen.globalAlpha = faint ? 0.3 : 1;
    pen.fillStyle = node.matches ? pastel(305, 85) : node.color;
    pen.fillRect(...box);
    pen.globalAlpha = 1;
    if (node.kind === "rest") hatch(pen, ...box);
    fitText(pen, node.name, x, y + FRAME_HEIGHT / 2, wide, faint ? theme.text : ON_PASTEL);
  }
}

function describeFrame(node, root) {
  const timed = (ns) => `${duration(ns)} · ${percent(ns / root.total)}`;
  const rest = node.kind === "rest";
  return {
    title: node.name,
    facts: [
      ["Total", timed(node.total)],
      !rest && ["Self", timed(node.self)],
      node.place && [node.kind === "span" ? "Category" : "In", node.place],
    ],
    notes: [rest && "Merged to keep the page small."],
  };
}

function flameNotes({ flames }) {
  const overlapping = flames.overlapping_spans
    ? ` Left out: ${counted(flames.overlapping_spans, "span")} that did not nest.`
    : "";
  return {
    on_cpu: `Time on a CPU, from ${counted(flames.on_cpu_samples, "sample")}.`,
    off_cpu: "Time asleep, summed over threads, so idle ones are as wide as those that matter.",
    spans: `Time in spans, asleep or not, by how they nest.${overlapping}`,
  };
}

// The arrows go to the caller, the widest callee and the neighbours.
function neighbour(node, key) {
  const siblings = node.parent?.children ?? [];
  const at = siblings.indexOf(node);
  const moves = new Map([
    ["ArrowUp", node.parent],
    ["ArrowDown", node.children[0]],
    ["ArrowLeft", siblings[at - 1]],
    ["ArrowRight", siblings[at + 1]],
  ]);
  return moves.get(key);
}

// `graphs` has a `key`, a `title` and the `nodes` of each one that has any.
export function flameSection(data, graphs) {
  if (!graphs.length) return null;
  const canvas = el("canvas");
  const found = el("output");
  const about = note();
  const key = el("div.key");
  const state = { query: "", frames: [] };
  const nodeAt = (event) => {
    const { x, y } = pointIn(canvas, event);
    const depth = Math.floor(y / FRAME_HEIGHT);
    return state.frames.find((f) => f.node.depth === depth && x >= f.x && x < f.x + f.width)?.node;
  };
  const focusOn = (focus) => focus && update({ focus });
  const box = el(
    "div.flame",
    { tabindex: 0, role: "group", "aria-label": "Flame graph. The arrow keys move through it." },
    withTip((event) => nodeAt(event) && describeFrame(nodeAt(event), state.graph.nodes[0])),
    {
      onclick: (event) => focusOn(nodeAt(event)),
      onkeydown: (event) => {
        const next =
          event.key === "Escape" ? state.graph.nodes[0] : neighbour(state.focus, event.key);
        if (next) event.preventDefault();
        focusOn(next);
      },
    },
    canvas,
  );
  const redraw = redrawer(box, () => {
    state.frames = placeFrames(state.focus, box.clientWidth);
    drawFrames(canvas, state.frames, box.clientWidth, !!state.query);
  });
  const choose = (graph) => update({ graph, focus: graph.nodes[0] });
  const tabs = graphs.map((graph) => button(graph.title, () => choose(graph)));
  const reset = button("Reset zoom", () => choose(state.graph));

  function update(change) {
    const { graph, focus, query } = Object.assign(state, change);
    const [root] = graph.nodes;
    const share = (name, ns) => `${name}: ${duration(ns)}, ${percent(ns / root.total)}`;
    const matched = markMatches(graph.nodes, query);
    const kinds = Object.keys(FRAME_HUES).filter((k) => graph.nodes.some(({ kind }) => kind === k));
    for (const [i, tab] of tabs.entries()) tab.setAttribute("aria-pressed", graphs[i] === graph);
    key.replaceChildren(...kinds.map((kind) => keyEntry(pastel(FRAME_HUES[kind], 72), kind)));
    found.value = query ? share("Matches", matched) : share(focus.name, focus.total);
    reset.disabled = focus === root;
    about.textContent = `${flameNotes(data)[graph.key]} Click a frame to zoom.`;
    redraw();
  }
  choose(graphs[0]);
  const search = searchBox("Search frames", (query) => update({ query }));
  return section(
    "flame",
    "Flame graph",
    el("div.toolbar", el("div.tabs", tabs), reset, key, found, search),
    box,
    about,
    graphs.every((graph) => graph.key === "spans") && note("The recording has no stack samples."),
  );
}
