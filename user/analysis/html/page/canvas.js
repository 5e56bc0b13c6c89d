// What the drawings share.

const FONT = "11px system-ui, sans-serif";
const LEAST_TEXT_WIDTH = 22;

// Clears the canvas, and returns a context whose units are CSS pixels.
export function penFor(canvas, width, height) {
  const ratio = window.devicePixelRatio;
  canvas.width = Math.round(width * ratio);
  canvas.height = Math.round(height * ratio);
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const pen = canvas.getContext("2d");
  pen.scale(ratio, ratio);
  pen.font = FONT;
  pen.textBaseline = "middle";
  return pen;
}

export function fitText(pen, text, x, y, width, color) {
  if (width < LEAST_TEXT_WIDTH) return;
  const room = width - 7;
  let shown = text;
  for (let length = text.length; length > 0; ) {
    const needed = pen.measureText(shown).width;
    if (needed <= room) {
      pen.fillStyle = color;
      pen.fillText(shown, x + 4, y);
      return;
    }
    length = Math.min(length - 1, Math.floor((length * room) / needed));
    shown = `${text.slice(0, length).replace(/[\ud800-\udbff]$/, "")}…`;
  }
}

let stripes;

// The mark of everything that stands for several things.
export function hatch(pen, x, y, width, height) {
  if (!stripes) {
    const tile = Object.assign(document.createElement("canvas"), { width: 6, height: 6 });
    const tilePen = tile.getContext("2d");
    tilePen.fillStyle = "rgb(20 24 31 / 28%)";
    for (let i = 0; i < 6; i++) tilePen.fillRect(i, 5 - i, 1, 1);
    stripes = pen.createPattern(tile, "repeat");
  }
  pen.fillStyle = stripes;
  pen.fillRect(x, y, width, height);
}

// Returns a function that asks for `draw` in the next frame. A new width or theme asks too.
export function redrawer(element, draw) {
  let asked = false;
  const ask = () => {
    if (asked) return;
    asked = true;
    requestAnimationFrame(() => {
      asked = false;
      draw();
    });
  };
  new ResizeObserver(ask).observe(element);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", ask);
  return ask;
}

export function pointIn(element, event) {
  const box = element.getBoundingClientRect();
  return { x: event.clientX - box.left, y: event.clientY - box.top };
}
