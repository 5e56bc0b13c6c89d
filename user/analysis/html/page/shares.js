// Time by what held the job back: a stacked bar, its key and its tooltip.
import { kindColor } from "./colors.js";
import { el, keyEntry, swatch } from "./dom.js";
import { duration, percent } from "./format.js";
import { withTip } from "./tooltip.js";

// The kinds that have time, in the order of the whole path's shares, so that bars compare.
export function sharesOf(account, times, steps = 1) {
  const total = times.reduce((all, ns) => all + Number(ns), 0);
  const parts = account.kinds
    .map((kind, i) => ({ kind, ns: times[i] / steps, share: times[i] / total, i }))
    .filter(({ ns }) => ns > 0)
    .sort((a, b) => account.path[b.i] - account.path[a.i]);
  return { total: total / steps, parts };
}

export const shareFacts = ({ parts }) =>
  parts.map(({ kind, ns, share }) => [
    [swatch(kindColor(kind)), kind],
    `${duration(ns)} · ${percent(share)}`,
  ]);

export const segments = ({ parts }) =>
  parts.map(({ kind, share }) =>
    el("i", { style: { flexBasis: `${100 * share}%`, background: kindColor(kind) } }),
  );

export const shareBar = (title, shares, width = 1) =>
  el(
    "div.bar",
    { style: { width: `${100 * width}%` } },
    withTip(() => ({ title, facts: shareFacts(shares) })),
    segments(shares),
  );

export const shareKey = ({ parts }) =>
  el(
    "div.key",
    parts.map(({ kind, share }) => keyEntry(kindColor(kind), kind, " ", el("b", percent(share)))),
  );
