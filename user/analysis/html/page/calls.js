// Unpacks a flame graph's nodes, and gives each its place. See call_tree.c.
import { NEUTRAL, nameColor, nameHash, pastel } from "./colors.js";
import { sum } from "./data.js";

const NODE_KINDS = ["native", "kernel", "python", "gap", "thread", "span"];

export const FRAME_HUES = { python: 205, native: 28, kernel: 130 };

function nodeColor(kind, name) {
  if (kind === "span") return nameColor(name);
  return kind in FRAME_HUES ? pastel(FRAME_HUES[kind] + 30 * nameHash(name) - 15, 72) : NEUTRAL;
}

// Returns the nodes, parents first. `left` is a node's distance from the root's edge, in time.
export function readCalls({ nodes: numbers, names }) {
  const nodes = [];
  for (let i = 0; i < numbers.length; i += 4) {
    const [text, place, number] = names[numbers[i + 1]];
    const kind = NODE_KINDS[number];
    const name = i ? text || (kind === "thread" ? "thread" : "(no name)") : "all";
    const [total, self] = [Number(numbers[i + 2]), Number(numbers[i + 3])];
    const node = { name, place, kind, total, self, color: nodeColor(kind, name), children: [] };
    node.parent = i ? nodes[numbers[i]] : null;
    node.parent?.children.push(node);
    nodes.push(node);
  }
  Object.assign(nodes[0], { left: 0, depth: 0 });
  for (const parent of [...nodes]) {
    const total = parent.total - parent.self - sum(parent.children.map((child) => child.total));
    if (total > parent.total * 1e-12) {
      const rest = { name: "smaller or deeper calls", kind: "rest", color: NEUTRAL, total, parent };
      parent.children.push(Object.assign(rest, { children: [] }));
      nodes.push(rest);
    }
    parent.children.sort((a, b) => (a.kind === "rest") - (b.kind === "rest") || b.total - a.total);
    let { left } = parent;
    for (const child of parent.children) {
      Object.assign(child, { left, depth: parent.depth + 1 });
      left += child.total;
    }
  }
  return nodes;
}

// The same graph, in which native and kernel time is that of the Python function above it.
// Null if it has no Python.
export function pythonCalls({ nodes: numbers, names }) {
  const kindOf = (name) => NODE_KINDS[names[name][2]];
  if (!names.some((_, name) => kindOf(name) === "python")) return null;
  const nodes = [0, numbers[1], numbers[2], Number(numbers[3])];
  const standIns = [0];
  const places = new Map();
  for (let i = 4; i < numbers.length; i += 4) {
    const [parent, name, total, self] = numbers.slice(i, i + 4).map(Number);
    let place = standIns[parent];
    if (kindOf(name) === "python" || kindOf(name) === "thread") {
      const key = `${place} ${name}`;
      if (!places.has(key)) places.set(key, nodes.push(place, name, 0, 0) / 4 - 1);
      place = places.get(key);
      nodes[4 * place + 2] += total;
    }
    nodes[4 * place + 3] += self;
    standIns.push(place);
  }
  return { nodes, names };
}

// Marks the nodes that match, and returns their time. One within another counts once.
export function markMatches(nodes, query) {
  let time = 0;
  for (const node of nodes) {
    const named = node.parent && node.kind !== "rest";
    node.matches = !!query && named && node.name.toLowerCase().includes(query);
    node.withinMatch = node.parent?.matches || node.parent?.withinMatch;
    if (node.matches && !node.withinMatch) time += node.total;
  }
  return time;
}
