// The one tooltip.
import { el } from "./dom.js";

const TIP_GAP = 14;
let tip;

export function hideTip() {
  tip?.remove();
  tip = null;
}

// `content` has a `title`, `facts` as pairs, and `notes`. Null hides the tooltip.
export function showTip({ clientX, clientY }, content) {
  hideTip();
  if (!content) return;
  const facts = (content.facts ?? []).filter(Boolean);
  tip = el(
    "div.tip",
    { role: "tooltip" },
    el("b", content.title),
    el(
      "dl",
      facts.map(([key, value]) => [el("dt", key), el("dd", value)]),
    ),
    (content.notes ?? []).filter(Boolean).map((text) => el("p", text)),
  );
  document.body.append(tip);
  const beside = (at, size, room) =>
    `${at + TIP_GAP + size < room ? at + TIP_GAP : Math.max(0, at - TIP_GAP - size)}px`;
  tip.style.left = beside(clientX, tip.offsetWidth, document.documentElement.clientWidth);
  tip.style.top = beside(clientY, tip.offsetHeight, window.innerHeight);
}

// Options for `el` that give an element the tooltip that `describe` makes of an event.
export const withTip = (describe) => ({
  onpointermove: (event) => showTip(event, event.buttons ? null : describe(event)),
  onclick: (event) => event.pointerType === "touch" && showTip(event, describe(event)),
  onpointerleave: (event) => event.pointerType !== "touch" && hideTip(),
});
