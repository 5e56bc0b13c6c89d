// Moves the timeline's view by mouse, touch and keyboard.
import { pointIn } from "./canvas.js";
import { el } from "./dom.js";
import { duration } from "./format.js";
import { hideTip } from "./tooltip.js";

export const GESTURE_HELP =
  "Drag to pan. Ctrl + wheel zooms, and so does a drag on the axis or with Shift, or a " +
  "double-click on a span. Keys: W and S zoom, A and D pan, 0 shows all.";

const LEAST_DRAG = 4;

function onKey(view, event) {
  const actions = [
    [["w", "+", "="], () => view.zoom(0.7)],
    [["s", "-"], () => view.zoom(1 / 0.7)],
    [["a", "arrowleft"], () => view.pan(-view.width / 8)],
    [["d", "arrowright"], () => view.pan(view.width / 8)],
    [["0", "escape"], () => view.show(0, view.length)],
  ];
  const found = actions.find(([keys]) => keys.includes(event.key.toLowerCase()));
  if (!found || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input"))
    return;
  event.preventDefault();
  hideTip();
  found[1]();
}

// A plain wheel is left to scroll the tracks and the page.
function onWheel(view, ruler, event) {
  const scale = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
  const sideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
  if (event.ctrlKey || event.metaKey) {
    const turn = Math.max(-40, Math.min(40, event.deltaY * scale));
    view.zoom(Math.exp(turn / 100), Math.max(0, pointIn(ruler, event).x));
  } else if (sideways || event.shiftKey) {
    view.pan((sideways ? event.deltaX : event.deltaY) * scale);
  } else {
    return;
  }
  event.preventDefault();
  hideTip();
}

function onDrag(view, frame, ruler, down) {
  const xOf = (event) => pointIn(ruler, event).x;
  const first = xOf(down);
  const band = (down.shiftKey || down.target === ruler) && el("div.band");
  const drag = new AbortController();
  const listen = (type, handle) => window.addEventListener(type, handle, { signal: drag.signal });
  const finish = () => {
    drag.abort();
    if (band) band.remove();
  };
  const range = (event) =>
    [first, Math.max(0, Math.min(view.width, xOf(event)))].sort((a, b) => a - b);
  let last = first;
  listen("pointermove", (event) => {
    if (band) {
      const [left, right] = range(event);
      band.style.left = `${ruler.offsetLeft + left}px`;
      band.style.width = `${right - left}px`;
      band.textContent = duration(Math.round(view.time(right) - view.time(left)));
      frame.append(band);
    } else {
      view.pan(last - xOf(event));
      last = xOf(event);
    }
  });
  listen("pointercancel", finish);
  listen("pointerup", (event) => {
    const [left, right] = range(event);
    finish();
    if (band && right - left >= LEAST_DRAG) view.show(view.time(left), view.time(right));
  });
}

// `frame` holds the ruler and the tracks, and `part` also their buttons.
export function addGestures(view, part, frame, ruler) {
  part.addEventListener("keydown", (event) => onKey(view, event));
  frame.addEventListener("wheel", (event) => onWheel(view, ruler, event), { passive: false });
  frame.addEventListener("pointerdown", (event) => {
    if (event.button === 0 && event.isPrimary && event.target.matches("canvas"))
      onDrag(view, frame, ruler, event);
  });
}
