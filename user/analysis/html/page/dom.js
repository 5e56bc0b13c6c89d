// Builds elements. Strings only ever become text nodes, so no name from a target can be markup.

// `spec` is a tag and its classes, as "p.note". An object among `parts` sets attributes, handlers
// ("onclick") and `style`. The rest are children, of which null and false are left out.
export function el(spec, ...parts) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const part of parts.flat(Infinity)) {
    if (part === null || part === undefined || part === false) continue;
    if (part instanceof Node || typeof part !== "object") element.append(part);
    else for (const [key, value] of Object.entries(part)) setOption(element, key, value);
  }
  return element;
}

function setOption(element, key, value) {
  if (key === "style") Object.assign(element.style, value);
  else if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
  else if (value !== null) element.setAttribute(key, value);
}

export const section = (id, title, ...parts) =>
  el("section", { id, "aria-label": title }, el("h2", title), parts);

export const note = (...parts) => el("p.note", parts);

export const button = (text, onclick, ...parts) =>
  el("button", { type: "button", onclick }, text, parts);

// Calls `change` with what was typed, in lower case.
export const searchBox = (label, change) =>
  el("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    oninput: (event) => change(event.target.value.trim().toLowerCase()),
  });

export const swatch = (color) => el("i.swatch", { style: { background: color } });

export const keyEntry = (color, ...parts) => el("span", swatch(color), parts);
