// The PCIe tree, with its faults marked.
import { el, note, section } from "./dom.js";
import { bytes, counted, plain, rate } from "./format.js";
import { leftOutNote } from "./tables.js";

const PCIE_KINDS = new Map([
  ["gpu", "GPU"],
  ["tpu", "TPU"],
  ["nic", "NIC"],
  ["nvme", "NVMe drive"],
  ["upstream_port", "switch"],
  ["downstream_port", "switch port"],
]);
const LINK_LEVELS = new Map([
  ["degraded", "bad"],
  ["down", "bad"],
  ["gone", "warn"],
  ["few_lanes", "warn"],
  ["slot_limited", "warn"],
  ["below_maximum", "warn"],
]);

const spaced = (word) => plain(word).replaceAll("_", " ");
const linkText = (speed, width) => `${plain(speed)} GT/s x${plain(width)}`;
const badge = (level, text) => el(level ? `span.tag.${level}` : "span.tag", text);

function nodeLine(node) {
  const own = node.netdev ?? node.block_device ?? node.rdma_device;
  const link = linkText(node.speed_gts, node.width);
  const best = linkText(node.max_speed_gts, node.max_width);
  const hasLink = node.link_state !== null;
  const level = LINK_LEVELS.get(node.link_state);
  const figures = [
    node.name ?? node.vendor,
    node.path_bytes_per_s && `path ${rate(node.path_bytes_per_s)}`,
    typeof node.numa_node === "number" && `NUMA ${node.numa_node}`,
    node.dma_bytes &&
      `${bytes(node.dma_bytes)}${node.dma_complete ? "" : " or more"} mapped for DMA`,
  ];
  const types = node.error_types ? `: ${node.error_types}` : "";
  return el(
    level === "bad" || node.errors ? "div.node.faulty" : "div.node",
    el("b", own ?? PCIE_KINDS.get(node.kind) ?? spaced(node.kind)),
    el("code", node.address),
    hasLink && node.speed_gts !== null && el("span", link === best ? link : `${link} of ${best}`),
    hasLink && node.link_state !== "full" && badge(level, spaced(node.link_state)),
    node.errors > 0 && badge("bad", `${counted(node.errors, "error")}${types}`),
    node.acs_redirect && node.kind === "downstream_port" && badge(null, "ACS"),
    node.numa_local === false && badge("warn", "far node"),
    el("small", figures.filter(Boolean).join(" · ")),
  );
}

// A node is placed once, and those in a cycle of parents become roots.
function branches(candidates, unplaced) {
  const items = [];
  for (const node of candidates) {
    if (!unplaced.delete(node)) continue;
    const children = [...unplaced].filter((child) => child.parent === node.address);
    items.push(el("li", nodeLine(node), children.length > 0 && branches(children, unplaced)));
  }
  return el("ul", items);
}

export function pcieSection(data) {
  const [devices, bridges, findings] = ["devices", "bridges", "findings"].map(
    (name) => data[`pcie.${name}`] ?? [],
  );
  const nodes = [...bridges, ...devices].sort((a, b) => (a.address < b.address ? -1 : 1));
  if (!nodes.length) return null;
  const roots = nodes.filter((node) => !nodes.some((other) => other.address === node.parent));
  const host = data.pcie?.[0] ?? {};
  const finding = ({ severity, text }) =>
    el(
      severity === "remark" ? "p" : `div.alert.${severity === "fault" ? "bad" : "warn"}`,
      el("b", `PCIe ${severity}: `),
      text,
    );
  return section(
    "pcie",
    "PCIe",
    findings.map(finding),
    el("div.tree", branches([...roots, ...nodes], new Set(nodes))),
    leftOutNote(findings, "more finding"),
    leftOutNote(devices, "more device"),
    leftOutNote(bridges, "more bridge"),
    host.devices_left_out > 0 && note(`Not recorded: ${counted(host.devices_left_out, "device")}.`),
    host.virtual_machine &&
      note("In a virtual machine, the host's own ports and switches cannot be seen."),
  );
}
