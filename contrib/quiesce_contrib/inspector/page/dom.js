// Making elements. Children that are strings become text nodes, so users' text is never markup.

export const byId = (id) => document.getElementById(id);

export const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter(Boolean);

// Replaces only the children that differ, so that the rest keep focus, selection and scrolling.
export function show(parent, ...children) {
  const wanted = present(children);
  wanted.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

export const note = (text) => html("p", { class: "note" }, text);

export const badge = (state, text = state) => html("span", { class: `badge ${state}` }, text);

export const table = (columns, rows) =>
  html(
    "table",
    {},
    html("thead", {}, html("tr", {}, columns.map((name) => html("th", {}, name)))),
    html("tbody", {}, rows.map((row) => html("tr", {}, row.map((cell) => html("td", {}, cell))))),
  );
