// Puts the page together.
import { pythonCalls, readCalls } from "./calls.js";
import { readData } from "./data.js";
import { el } from "./dom.js";
import { flameSection } from "./flame.js";
import { alerts, header, targetName } from "./header.js";
import { pcieSection } from "./pcie.js";
import { recordingSection } from "./recording.js";
import { stepsSection } from "./steps.js";
import { lastInputAlert, sweepSection } from "./sweep.js";
import {
  connectionsSection,
  gpusSection,
  operationsSection,
  ranksSection,
  threadsSection,
} from "./tables.js";
import { timelineSection } from "./timeline.js";
import { hideTip } from "./tooltip.js";
import { readGroups } from "./tracks.js";
import { verdictSection } from "./verdict.js";

// With fewer samples than this, the spans say more.
const ENOUGH_SAMPLES = 20;

function readGraphs({ flames }) {
  const graphs = [
    ["on_cpu", "On CPU", flames.on_cpu],
    ["on_cpu", "On CPU, Python", flames.on_cpu && pythonCalls(flames.on_cpu)],
    ["off_cpu", "Off CPU", flames.off_cpu],
    ["off_cpu", "Off CPU, Python", flames.off_cpu && pythonCalls(flames.off_cpu)],
    ["spans", "Spans", flames.spans],
  ]
    .filter(([, , calls]) => calls)
    .map(([key, title, calls]) => ({ key, title, nodes: readCalls(calls) }));
  if (flames.spans && flames.on_cpu_samples < ENOUGH_SAMPLES) graphs.unshift(graphs.pop());
  return graphs;
}

function showReport(data) {
  const groups = readGroups(data);
  const graphs = readGraphs(data);
  const timeline = timelineSection(data, groups);
  const sweep = sweepSection(data);
  const sections = [
    verdictSection(data),
    stepsSection(data, timeline.showTime),
    ranksSection(data),
    timeline.element,
    flameSection(data, graphs),
    operationsSection(data),
    threadsSection(data),
    gpusSection(data),
    connectionsSection(data),
    pcieSection(data),
    recordingSection(data, groups, graphs),
  ].filter(Boolean);
  document.title = `${targetName(data)}: ${data.verdict.primary.kind} · ebprof`;
  document.body.append(
    header(data, [sweep, ...sections].filter(Boolean)),
    el("main", sweep, lastInputAlert(data), alerts(data), sections),
  );
  window.addEventListener("scroll", hideTip, { capture: true });
}

try {
  showReport(readData());
} catch (error) {
  const text = `This report cannot be shown (${error}). If the file was cut short, write it again.`;
  document.body.append(el("main", el("div.alert.bad", text)));
  throw error;
}
