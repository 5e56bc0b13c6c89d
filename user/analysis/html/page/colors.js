// Colours. Those that follow the theme are in base.css.

const KIND_COLORS = {
  cpu_compute: "#3f9e6b",
  cpu_contention: "#e0a030",
  cpu_throttled: "#b5651d",
  lock_wait: "#d9534f",
  gil: "#e879b0",
  disk_io: "#8d6e63",
  page_faults: "#b3a542",
  input_pipeline: "#ef7f3c",
  network_bandwidth: "#3d84d6",
  network_loss: "#3949ab",
  network_peer: "#7dbbea",
  pcie_transfer: "#1fa7a7",
  pcie_link: "#12707a",
  gpu_compute: "#84b93c",
  gpu_launch: "#a784e0",
  gpu_throttled: "#a8326e",
  collective: "#7352c7",
  straggler: "#c45fd0",
  idle: "#b4bcc8",
  unknown: "#7c8594",
};

export const kindColor = (kind) => KIND_COLORS[kind] ?? KIND_COLORS.unknown;

export const STATES = ["running", "runnable", "blocked"];

// From 0 to 1, and always the same for a name.
export function nameHash(name) {
  let hash = 2166136261;
  for (let i = 0; i < name.length; i++) hash = Math.imul(hash ^ name.charCodeAt(i), 16777619);
  return (Math.imul(hash ^ (hash >>> 15), 2246822519) >>> 0) / 2 ** 32;
}

// Light enough for dark text, in both themes.
export const pastel = (hue, saturation = 58) => `hsl(${Math.round(hue)} ${saturation}% 72%)`;

const GOLDEN_ANGLE = 137.508;
const nameColors = new Map();

// Names are met in order of their time, so those that fill the page get hues that are far apart.
export function nameColor(name) {
  if (!nameColors.has(name)) nameColors.set(name, pastel(215 + GOLDEN_ANGLE * nameColors.size));
  return nameColors.get(name);
}

export const NEUTRAL = "#c3c9d4";

export const ON_PASTEL = "#14181f";

export function themeColors() {
  const style = getComputedStyle(document.documentElement);
  const names = ["text", "muted", "line", "accent", "bad", "shade", ...STATES];
  return Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
}
