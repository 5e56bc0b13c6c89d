// Reads the data that ebprof put in the page.

// A list from data.h becomes an array of objects, with `leftOut` saying how many did not fit.
function readList({ keys, items, total }) {
  const names = keys?.split(" ");
  const list = names
    ? items.map((item) => Object.fromEntries(names.map((name, i) => [name, item[i]])))
    : items;
  list.leftOut = total - items.length;
  return list;
}

function expandLists(value) {
  if (value === null || typeof value !== "object" || Array.isArray(value)) return value;
  if ("items" in value) return readList({ ...value, items: value.items.map(expandLists) });
  return Object.fromEntries(Object.entries(value).map(([key, part]) => [key, expandLists(part)]));
}

// An integer from 2^53 on comes as a string. Number() suits drawing, and BigInt() exact figures.
export function readData() {
  return expandLists(JSON.parse(document.getElementById("data").textContent));
}

export const sum = (values) => values.reduce((total, value) => total + Number(value), 0);
