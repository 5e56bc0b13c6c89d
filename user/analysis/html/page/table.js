// A table that can be sorted and filtered.
import { button, el, note, searchBox } from "./dom.js";
import { count, plain } from "./format.js";

const FIRST_ROWS = 20;

function cellOf(column, row, largest) {
  const value = row[column.key];
  const content = column.show ? column.show(row) : (column.format ?? plain)(value);
  const share = column.bar && largest ? Number(value) / largest : 0;
  return el(
    column.format ? "td.number" : column.long ? "td.long" : "td",
    { title: column.format && value !== null ? String(value) : null },
    share > 0 && el("i.meter", { style: { width: `${100 * share}%` } }),
    content,
  );
}

// What was not measured comes last in both directions.
function comparer({ key, format }, descending) {
  return ({ [key]: a }, { [key]: b }) => {
    if (a === null || b === null) return (a === null) - (b === null);
    const order = format ? Number(a) - Number(b) : String(a).localeCompare(String(b));
    return descending ? -order : order;
  };
}

// A column has a `key` and a `title`. `format` makes it a number, and `bar` draws it too. `show`
// makes the cell out of the row. An `optional` one is left out if no row has a value.
export function table(rows, allColumns, { filter, sortedBy } = {}) {
  const columns = allColumns.filter(
    ({ key, optional }) => !optional || rows.some((row) => row[key] !== null),
  );
  const largest = columns.map(({ key, bar }) => bar && Math.max(...rows.map((r) => r[key])));
  const body = el("tbody");
  const footer = el("div");
  const state = { rows: [...rows], query: "", all: false, descending: true };
  state.column = columns.find(({ key }) => key === sortedBy);

  const matches = (row) =>
    columns.some((c) => !c.format && plain(row[c.key]).toLowerCase().includes(state.query));
  const rowOf = (row) =>
    el(
      "tr",
      columns.map((column, i) => cellOf(column, row, largest[i])),
    );

  function update(change) {
    Object.assign(state, change);
    if (state.column) state.rows.sort(comparer(state.column, state.descending));
    const found = state.rows.filter(matches);
    const shown = state.all ? found : found.slice(0, FIRST_ROWS);
    const order = state.descending ? "descending" : "ascending";
    for (const [i, head] of heads.entries())
      head.setAttribute("aria-sort", columns[i] === state.column ? order : "none");
    body.replaceChildren(...shown.map(rowOf));
    footer.replaceChildren();
    if (!found.length) footer.append(note("Nothing matches."));
    if (found.length > shown.length)
      footer.append(button(`Show all ${count(found.length)}`, () => update({ all: true })));
  }

  const sortBy = (column) =>
    update({ column, descending: column === state.column ? !state.descending : !!column.format });
  const heads = columns.map((column) =>
    el(
      column.format ? "th.number" : "th",
      { scope: "col", title: column.help ?? null },
      button(column.title, () => sortBy(column)),
    ),
  );
  update({});
  return el(
    "div.table",
    filter &&
      el(
        "div.toolbar",
        searchBox(filter, (query) => update({ query })),
      ),
    el("div.wide", el("table", el("thead", el("tr", heads)), body)),
    footer,
  );
}
