// The verdict: what holds the job back, how ebprof knows, and what to do.
import { kindColor } from "./colors.js";
import { el, note, section, swatch } from "./dom.js";
import { count, percent, quantity } from "./format.js";
import { shareBar, shareKey, sharesOf } from "./shares.js";

// A smaller cause is only in the bar and its key.
const NOTABLE_SHARE = 0.02;

const sentences = (title, list) =>
  list.length > 0 &&
  el(
    "div",
    el("h3", title),
    el(
      "ul",
      list.map((text) => el("li", text)),
    ),
    list.leftOut > 0 && note(`${count(list.leftOut)} more are in --json.`),
  );

const reasoning = ({ evidence, recommendations }) =>
  el("div.columns", sentences("Evidence", evidence), sentences("What to do", recommendations));

function lesserFinding(finding) {
  const line = [swatch(kindColor(finding.kind)), el("b", finding.kind), ": ", finding.headline];
  return finding.evidence.length || finding.recommendations.length
    ? el("details.finding", el("summary", line), reasoning(finding))
    : el("p.finding", line);
}

export const tiles = (figures) =>
  el(
    "dl.tiles",
    figures.map(([name, value]) => el("div", el("dt", name), el("dd", value))),
  );

function ratios(verdict) {
  const asPercent = (value) => percent(value / 100);
  const known = [
    ["Compute to communication", verdict.compute_to_comm_ratio, (r) => `${quantity(r)} : 1`],
    ["Memory transfers", verdict.memory_transfer_pct, asPercent],
    ["Collectives", verdict.collective_comm_pct, asPercent],
    ["Overlap", verdict.overlap_pct, asPercent],
  ].filter(([, value]) => value !== null);
  return known.length > 0 && tiles(known.map(([name, value, format]) => [name, format(value)]));
}

function breakdown(title, account, times) {
  const shares = sharesOf(account, times);
  return shares.total > 0 && [el("h3", title), shareBar(title, shares), shareKey(shares)];
}

export function verdictSection({ verdict, account }) {
  const { primary } = verdict;
  const others = verdict.others.filter(({ share }) => share >= NOTABLE_SHARE);
  const steps = account.counts_gaps ? "the steps and the time between them" : "the steps";
  const basis = account.by_steps ? steps : "the busiest threads";
  const kind = el("span.kind", swatch(kindColor(primary.kind)), primary.kind);
  return section(
    "verdict",
    "Verdict",
    el("p.headline", kind, " ", primary.headline),
    reasoning(primary),
    breakdown(`The critical path of ${basis}`, account, account.path),
    verdict.gpu_idle && breakdown("Why the GPU was idle", account, verdict.gpu_idle),
    others.length > 0 && el("div.others", others.map(lesserFinding)),
    ratios(verdict),
  );
}
