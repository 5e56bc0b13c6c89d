// Figures in words. What was not measured is null, and shows as a dash.

const UNMEASURED = "–";

const unlessNull =
  (format) =>
  (value, ...more) =>
    value === null || value === undefined ? UNMEASURED : format(value, ...more);

function scaled(value, step, units) {
  let size = Number(value);
  let unit = 0;
  for (; Math.abs(size) >= 999.5 && unit < units.length - 1; unit++) size /= step;
  const whole = Math.abs(size) >= 99.95 || (unit === 0 && Number.isInteger(size));
  const digits = Math.abs(size) >= 1e15 || !whole ? size.toPrecision(3) : count(Math.round(size));
  return `${digits}${units[unit]}`;
}

export const count = unlessNull((value) => String(BigInt(value)).replace(/\B(?=(\d{3})+$)/g, ","));

export const duration = unlessNull((ns) => scaled(ns, 1000, [" ns", " µs", " ms", " s"]));

export const bytes = unlessNull((n) => scaled(n, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]));

export const rate = unlessNull((n) => scaled(n, 1000, [" B/s", " kB/s", " MB/s", " GB/s"]));

export const percent = unlessNull((share) => {
  if (share > 0 && share < 0.001) return "<0.1%";
  const nearEdge = (share > 0 && share < 0.0995) || (share >= 0.995 && share < 0.9995);
  return `${(100 * share).toFixed(nearEdge ? 1 : 0)}%`;
});

export const quantity = unlessNull((value, unit) => {
  if (unit === "ns") return duration(value);
  if (unit === "bytes") return bytes(value);
  if (unit === "bytes/s") return rate(value);
  const number = scaled(value, 1000, ["", "k", "M", "G", "T"]);
  return unit ? `${number}${unit === "%" ? "" : " "}${unit}` : number;
});

// To the nanosecond, however large.
export function moment(ns) {
  const exact = BigInt(ns);
  return `${count(exact / 1000000000n)}.${String(exact % 1000000000n).padStart(9, "0")} s`;
}

export const counted = (n, noun) => `${count(n)} ${noun}${Number(n) === 1 ? "" : "s"}`;

export const plain = unlessNull(String);
