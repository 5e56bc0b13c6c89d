// The time axis, below a strip that shows which part of the recording is in view.

export const RULER_HEIGHT = 28;
const TICK_SPACING = 110;
const STRIP_HEIGHT = 4;

export function ticksOf(view) {
  const rough = Math.max(1, (view.span * TICK_SPACING) / view.width);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(view.start / step);
  const length = Math.max(0, Math.floor(view.end / step) - first + 1);
  return { step, times: Array.from({ length }, (_, i) => (first + i) * step) };
}

function tickText(time, step, end) {
  const digits = Math.max(0, Math.min(3, Math.floor(Math.log10(end) / 3))) * 3;
  const decimals = Math.max(0, digits - Math.floor(Math.log10(step) + 1e-9));
  return `${(time / 10 ** digits).toFixed(decimals)} ${["ns", "µs", "ms", "s"][digits / 3]}`;
}

export function drawRuler(pen, theme, view, { step, times }) {
  const perTime = view.width / view.length;
  pen.fillStyle = theme.line;
  pen.fillRect(0, 2, view.width, STRIP_HEIGHT);
  pen.fillStyle = theme.accent;
  const width = Math.max(3, view.span * perTime);
  pen.fillRect(Math.min(view.start * perTime, view.width - width), 2, width, STRIP_HEIGHT);
  pen.fillStyle = theme.muted;
  for (const time of times) {
    const x = Math.round(view.x(time));
    const text = tickText(time, step, view.end);
    pen.fillRect(x, RULER_HEIGHT - 14, 1, 14);
    if (x + 4 + pen.measureText(text).width < view.width)
      pen.fillText(text, x + 4, RULER_HEIGHT - 9);
  }
}

export function drawGrid(pen, theme, view, { times }, height) {
  pen.fillStyle = theme.shade;
  for (const time of times) pen.fillRect(Math.round(view.x(time)), 0, 1, height);
}
