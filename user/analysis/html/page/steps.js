// Each step's time by what held it back, and the slowest steps against the median.
import { sum } from "./data.js";
import { button, el, note, section } from "./dom.js";
import { count, counted, duration, moment, percent } from "./format.js";
import { segments, shareBar, shareFacts, sharesOf } from "./shares.js";
import { withTip } from "./tooltip.js";
import { tiles } from "./verdict.js";

// From this value of enum step_origin on, nothing marked the steps.
const FIRST_INFERRED = 3;

function stepChart(account, showTime) {
  const groups = account.groups.map((g) => ({ ...g, shares: sharesOf(account, g.ns, g.count) }));
  const tallest = Math.max(...groups.map(({ shares }) => shares.total));
  const column = ({ start, count: steps, shares }) => {
    const title = steps > 1 ? `Mean of ${counted(steps, "step")}` : "Step";
    const facts = [
      ["Start", moment(start)],
      ["Time", duration(shares.total)],
    ];
    return el(
      "div",
      { onclick: () => showTime(Number(start), Number(start) + shares.total * steps) },
      withTip(() => ({ title, facts: [...facts, ...shareFacts(shares)] })),
      el("div", { style: { height: `${(100 * shares.total) / tallest}%` } }, segments(shares)),
    );
  };
  const each = groups[0].count > 1 ? `the mean of ${counted(groups[0].count, "step")}` : "a step";
  return el(
    "div",
    el("h3", `In order: each bar is ${each}`),
    el(
      "div.chart",
      el(
        "div.scale",
        [1, 0.5, 0].map((part) => el("span", part ? duration(part * tallest) : "0")),
      ),
      el("div.steps", groups.map(column)),
    ),
  );
}

function excess(step, median) {
  const usual = (kind) => median.parts.find((part) => part.kind === kind)?.ns ?? 0;
  const [most] = step.parts
    .map(({ kind, ns }) => ({ kind, more: ns - usual(kind) }))
    .sort((a, b) => b.more - a.more);
  return most?.more > 0 ? `+${duration(most.more)} ${most.kind}` : "";
}

function comparison({ account, timeline }, showTime) {
  const [, steps, times] = account.median;
  const median = steps > 0 && sharesOf(account, times, steps);
  const rows = account.slowest.map(({ number, start, ns }) => {
    const shares = sharesOf(account, ns);
    const range = [Number(start), Number(start) + shares.total];
    const name = number === undefined ? "A step" : `Step ${number}`;
    const why = median && shares.total > median.total && excess(shares, median);
    return { name, shares, range, why };
  });
  if (median) rows.unshift({ name: "Median", shares: median, range: timeline.median?.map(Number) });
  const longest = Math.max(...rows.map(({ shares }) => shares.total));
  const line = ({ name, shares, range, why }) => [
    range
      ? button(name, () => showTime(...range), { title: "Show in the timeline" })
      : el("b", name),
    el("div", shareBar(name, shares, shares.total / longest)),
    el("b", duration(shares.total)),
    el("span.why", why),
  ];
  return el(
    "div",
    el("h3", "The slowest against the median"),
    el("div.versus", rows.map(line)),
    note(account.slowest[0]?.explanation),
    median && note("The median here is the mean of the steps from p40 to p60."),
  );
}

function betweenSteps({ path, between_steps: between, counts_gaps: counted }) {
  const share = sum(between) / (sum(path) + (counted ? 0 : sum(between)));
  return share >= 0.05 && note(`${percent(share)} of the time is between steps, and in no bar.`);
}

export function stepsSection(data, showTime) {
  const { account } = data;
  const [steps] = data.steps;
  if (!steps.count) return null;
  const unfinished = steps.unfinished ? ` (${count(steps.unfinished)} unfinished)` : "";
  return section(
    "steps",
    "Steps",
    tiles([
      [`Count${unfinished}`, count(steps.count)],
      ["Mean", duration(steps.mean_ns)],
      ["p50", duration(steps.p50_ns)],
      ["p99", duration(steps.p99_ns)],
      ["Max", duration(steps.max_ns)],
    ]),
    account.groups.length
      ? el("div.columns", stepChart(account, showTime), comparison(data, showTime))
      : note("No step ended on a thread while recording, so there is no breakdown."),
    account.groups.length > 0 &&
      sum(account.groups.map((group) => group.count)) < steps.count - steps.unfinished &&
      note(`The figures are of all steps. The bars are only of those named ${account.step_name}.`),
    account.step_origin >= FIRST_INFERRED &&
      note("Nothing marks this job's steps, so they are inferred. --step NAME chooses others."),
    betweenSteps(account),
  );
}
