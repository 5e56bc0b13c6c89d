// Several inputs, or the groups of --group-by, side by side.
import { button, el, section } from "./dom.js";
import { count } from "./format.js";
import { table } from "./table.js";
import { leftOutNote, timeColumn } from "./tables.js";

function groupsTable({ key, groups }) {
  return table(groups, [
    { key: "title", title: key ?? "Input" },
    { key: "spans", title: "Spans", format: count },
    timeColumn("self_ns", "Self"),
    { key: "count", title: "Steps", format: count },
    timeColumn("mean_ns", "Mean", { bar: true }),
    timeColumn("p50_ns", "p50"),
    timeColumn("p99_ns", "p99"),
    timeColumn("max_ns", "Max"),
    { key: "verdict", title: "Verdict", optional: true },
  ]);
}

// `figure` is a place in each cell.
function figuresTable({ groups, ops }, figure) {
  const rows = ops.map(({ name, cat, cells }) => ({
    name,
    cat,
    ...cells.map((cell) => cell?.[figure] ?? null),
  }));
  const columns = [
    { key: "name", title: "Name", long: true },
    { key: "cat", title: "Category" },
    ...groups.map(({ title }, i) => timeColumn(i, title, { optional: true })),
  ];
  return table(rows, columns, { filter: "Filter by name or category" });
}

export function sweepSection({ sweep }) {
  if (!sweep) return null;
  const figures = el("div.figures");
  const per = sweep.per_step ? " per step" : "";
  const choices = [`Total${per}`, `Self${per}`, "Mean per call"].map((title, i) =>
    button(title, () => choose(i)),
  );
  function choose(chosen) {
    for (const [i, choice] of choices.entries()) choice.setAttribute("aria-pressed", i === chosen);
    figures.replaceChildren(figuresTable(sweep, chosen));
  }
  choose(0);
  return section(
    "sweep",
    "Side by side",
    sweep.notes.map((text) => el("div.alert.warn", text)),
    leftOutNote(sweep.notes, "more note"),
    groupsTable(sweep),
    leftOutNote(sweep.groups, "more group"),
    el("h3", "Operations"),
    el("div.toolbar", el("div.tabs", choices)),
    figures,
    leftOutNote(sweep.ops, "smaller operation"),
  );
}

export const lastInputAlert = ({ sweep }) =>
  sweep?.inputs > 1 &&
  el(
    "div.alert.plain",
    "The rest of this page is about the last input, ",
    el("b", sweep.last_input),
  );
