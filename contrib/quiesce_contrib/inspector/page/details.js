// The panel about the chosen box.

import { badge, byId, html, note, show } from "./dom.js";
import { linkTo, readRoute } from "./route.js";
import { duration, number, roughly } from "./words.js";

const MOST_NEIGHBOURS = 100;
const WITHHELD = {
  annotated: "Withheld: it comes from labelled data.",
  outdated: "Withheld: it is out of date, and its inputs may have been labelled since.",
  untracked: 'Withheld: the space has labels, which are not followed while cfc is "off".',
};
const OUTDATED = {
  stale: "From its last run. An input has changed since, and nothing has demanded it.",
  gated: "From its last run. A gate holds back the next.",
};

let graph = null;
// The server's last answer: the id that was asked about, and the node or null.
let answer = {};

export function showDetails(node) {
  answer = { id: readRoute().chosen, node };
  if (graph) showNeighbours(graph, answer.id);
}

export function showNeighbours(latest, chosen) {
  graph = latest;
  const panel = byId("details");
  panel.hidden = chosen === null;
  const box = graph.found.get(chosen);
  const node = answer.id === chosen ? answer.node : undefined;
  if (!box || node === null) return show(panel, heading("Not found"), note("This node has ended."));
  const state = (node ?? box).state;
  show(
    panel,
    heading(box.name),
    html(
      "p",
      { class: "badges" },
      badge(state),
      box.declassifies && badge("declassifies", `declassifies ${box.declassifies.join(", ")}`),
      html("span", { class: "note" }, box.kind),
    ),
    node && [result(node), why(node.why), timings(node)],
    node && list("Reads", node.reads, addressAmong(graph.before.get(chosen))),
    node && list("May write", node.writes, addressAmong(graph.after.get(chosen))),
    box.kind === "document" && neighbours("Written by", graph.before.get(chosen)),
    neighbours("Read by", graph.after.get(chosen).filter((each) => each.kind !== "document")),
    node && declaration(node),
  );
}

const heading = (name) =>
  html("div", { class: "heading" }, html("h2", {}, name), html("a", { href: "#graph", "aria-label": "Close" }, "×"));

const section = (title, ...children) =>
  html("section", { "aria-label": title }, html("h3", {}, title), children);

const pairs = (entries) =>
  html("dl", {}, entries.filter(([, value]) => value).map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));

function result({ kind, status, value, error, withheld }) {
  const title = error !== null || status === "failed" || kind !== "computation" ? "Error" : "Value";
  if (withheld) return section(title, html("p", { class: "withheld" }, WITHHELD[withheld]));
  const text = error ?? value;
  if (text === null) {
    return kind === "computation" && section(title, note("None is held, and looking demands none."));
  }
  const shown = html("pre", { class: error === null ? "" : "failed", tabindex: 0 }, text);
  return section(title, shown, OUTDATED[status] && note(OUTDATED[status]));
}

function list(title, { items, count }, row) {
  const rest = count > items.length && note(`and ${number(count - items.length)} more`);
  const rows = items.map((item) => html("li", {}, row(item)));
  return count && section(title, html("ul", {}, rows), rest);
}

const link = (id, name) => html("a", { href: linkTo(id) }, html("code", {}, name));

const addressAmong = (boxes) => (text) => {
  const box = boxes.find(({ name }) => text === name || text.startsWith(`${name}[`));
  return box ? link(box.id, text) : html("code", {}, text);
};

const why = (steps) =>
  list("Why it last ran", steps, (step) => [link(step.id, step.node), `: ${step.reason}`]);

function neighbours(title, boxes) {
  const some = { items: boxes.slice(0, MOST_NEIGHBOURS), count: boxes.length };
  return list(title, some, (box) => link(box.id, box.name));
}

function timings({ timing, now }) {
  if (!timing) return section("Timings", note("No run has been seen."));
  return section(
    "Timings",
    pairs([
      ["Runs", number(timing.runs)],
      ["Last", `${duration(timing.last)}, ${roughly(now - timing.ended)} ago`],
      ["Mean", duration(timing.total / timing.runs)],
      ["Longest", duration(timing.longest)],
    ]),
  );
}

const declaration = ({ piece, parent, options, resume }) =>
  section(
    "Declaration",
    pairs([["Piece", piece], ["Parent", parent], ["Options", options.join(", ")], ["Resumes", resume]]),
  );
