// The title, and every reason to doubt the figures.
import { el } from "./dom.js";
import { count, counted, duration, percent } from "./format.js";
import { leftOutNote } from "./tables.js";

const FIRST_WARNINGS = 4;

export function targetName({ processes }) {
  const total = processes.length + processes.leftOut;
  if (!processes.length) return "Recording";
  // A parent is older than its workers.
  const { name, pid } = processes.reduce((a, b) => (b.pid < a.pid ? b : a));
  const first = name ?? `pid ${pid}`;
  return total > 1 ? `${first} and ${count(total - 1)} more` : first;
}

export function startTime({ start_unix_ns: ns }) {
  if (ns === null) return null;
  const text = new Date(Number(BigInt(ns) / 1000000n)).toISOString();
  return `${text.slice(0, 10)} ${text.slice(11, 19)} UTC`;
}

export function header(data, sections) {
  const threads = data.threads.length + data.threads.leftOut;
  const facts = [
    duration(data.duration_ns),
    counted(data.events, "event"),
    threads && counted(threads, "thread"),
    data.format
      ? `from ${data.producer ?? "another tool"}`
      : !data.lost && !data.lost_unknown && "none lost",
  ];
  const link = (part) => el("a", { href: `#${part.id}` }, part.getAttribute("aria-label"));
  return el(
    "header",
    el("div.title", el("span.brand", "ebprof"), el("h1", targetName(data))),
    el("p.facts", facts.filter(Boolean).join(" · ")),
    el("nav", sections.map(link)),
  );
}

const alertBox = (level, title, ...text) =>
  el(`div.alert.${level}`, { role: "alert" }, el("b", title), " ", text);

function lossAlert({ lost, lost_unknown: uncounted, truncated, events, sources }) {
  if (!lost && (!uncounted || truncated)) return null;
  if (!lost)
    return alertBox("bad", "Events may be lost", "without a count, so totals may be too low.");
  const losers = sources.filter((source) => source.lost).map((source) => source.name);
  const share = percent(Number(lost) / (Number(lost) + Number(events)));
  return alertBox(
    "bad",
    `Lost ${uncounted ? "at least " : ""}${counted(lost, "event")}`,
    `(${share}, from ${losers.join(", ")}), so counts and totals are too low.`,
  );
}

// A source is often unavailable only because the target has nothing for it, so these share a box.
function unavailableAlert({ sources }) {
  const missing = sources.filter(({ status }) => status === "unavailable");
  const reasons = [...new Set(missing.map(({ reason }) => reason))];
  const entry = (reason) => {
    const names = missing.filter((source) => source.reason === reason).map(({ name }) => name);
    return `${names.join(", ")}${reason ? ` (${reason})` : ""}`;
  };
  return missing.length > 0 && alertBox("plain", "Not recorded:", reasons.map(entry).join("; "));
}

function warningAlerts({ sources, warnings }) {
  const boxes = [
    ...sources
      .filter(({ status }) => status === "partial")
      .map(({ name, reason }) => alertBox("warn", `Source ${name} is partial:`, reason)),
    ...warnings.map(({ text }) => alertBox("warn", "Warning:", text)),
  ];
  const more = boxes.splice(FIRST_WARNINGS);
  const total = more.length + warnings.leftOut;
  const summary = el("summary", counted(total, "more warning"));
  return [boxes, total > 0 && el("details", summary, more, leftOutNote(warnings, "warning"))];
}

export function alerts(data) {
  const cut = "The capture was cut off or damaged. This is the part that could be read.";
  const stuck = "Some threads each wait for the next. The table of threads says for what.";
  return el(
    "div.alerts",
    lossAlert(data),
    data.truncated && alertBox("bad", "Truncated.", cut),
    data.deadlocks > 0 && alertBox("bad", "Deadlock.", stuck),
    warningAlerts(data),
    unavailableAlert(data),
  );
}
