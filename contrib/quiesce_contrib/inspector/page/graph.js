// The graph tab: a list of every box, and a drawing of as many as can be read.

import { showNeighbours } from "./details.js";
import { badge, byId, html, show } from "./dom.js";
import { draw } from "./drawing.js";
import { around, overview } from "./excerpts.js";
import { linkTo, readRoute } from "./route.js";
import { duration, number } from "./words.js";

const PAGE = 100;
const STATES = ["failed", "gated", "live", "dormant", "data"];
const FILTERS = ["live", "dormant", "gated", "failed", "declassifies"];
const ORDERS = {
  state: (a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state),
  seconds: (a, b) => (b.seconds ?? -1) - (a.seconds ?? -1),
  declared: () => 0,
};

// `boxes` and `arrows` as sent. By a box's id: `found`, and the boxes `before` and `after` it.
let graph = null;
let filter = null;
// A folded box that was opened: its name, and the ids of its members.
let opened = null;
let listed = PAGE;

export function setGraph({ boxes, arrows }) {
  const found = new Map(boxes.map((box) => [box.id, box]));
  const [before, after] = [0, 1].map(() => new Map(boxes.map((box) => [box.id, []])));
  for (const [from, to] of arrows) {
    after.get(from).push(found.get(to));
    before.get(to).push(found.get(from));
  }
  graph = { boxes, arrows, found, before, after };
  showGraph();
}

const passes = (box, name) => (name === "declassifies" ? box.declassifies : box.state === name);

export function showGraph() {
  if (!graph) return;
  const { chosen } = readRoute();
  const wanted = byId("search").value.trim().toLowerCase();
  const matches = graph.boxes.filter(
    (box) =>
      box.name.toLowerCase().includes(wanted) &&
      (!filter || passes(box, filter)) &&
      (!opened || opened.ids.has(box.id)),
  );
  matches.sort(ORDERS[byId("order").value]);
  showFilters();
  showList(matches, chosen);
  showNeighbours(graph, chosen);
  const centre = graph.found.get(chosen);
  draw(centre ? around(graph, centre) : overview(graph, matches), chosen, open);
}

function showFilters() {
  const buttons = FILTERS.map((name) => {
    const count = graph.boxes.filter((box) => passes(box, name)).length;
    const click = () => narrow(() => (filter = filter === name ? null : name));
    const attributes = { class: `badge ${name}`, "aria-pressed": filter === name, click };
    const wanted = count || name !== "declassifies" || filter === name;
    return wanted && html("button", attributes, `${name} ${number(count)}`);
  });
  const close = { class: "badge", "aria-pressed": true, click: () => narrow(() => (opened = null)) };
  show(byId("filters"), buttons, opened && html("button", close, `${opened.name} ×`));
}

function showList(matches, chosen) {
  byId("matches").textContent = `${number(matches.length)} of ${number(graph.boxes.length)}`;
  const timed = byId("order").value === "seconds";
  const rows = matches.slice(0, listed).map((box) =>
    html(
      "a",
      { href: linkTo(box.id), title: box.name, "aria-current": box.id === chosen },
      html("span", { class: "name" }, box.name),
      timed && box.seconds !== undefined && html("small", {}, duration(box.seconds)),
      badge(box.state),
    ),
  );
  function click() {
    listed += PAGE;
    showGraph();
  }
  show(byId("list"), rows, matches.length > listed && html("button", { click }, "Show more"));
}

function open(folded) {
  narrow(() => {
    opened = { name: folded.name, ids: new Set(folded.members.map((box) => box.id)) };
    filter = null;
    byId("search").value = "";
  });
}

// Changes which boxes match, and goes back to the overview of them.
function narrow(change) {
  change();
  listed = PAGE;
  byId("list").scrollTop = 0;
  if (readRoute().chosen === null) showGraph();
  else location.hash = "#graph";
}

byId("search").addEventListener("input", () => narrow(() => {}));
byId("order").addEventListener("change", showGraph);
