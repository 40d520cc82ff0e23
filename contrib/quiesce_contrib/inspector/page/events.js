// The events tab.

import { badge, byId, html, note, show, table } from "./dom.js";
import { counted, number, roughly } from "./words.js";

const COLUMNS = ["Stream", "Id", "Status", "Sent", "Payload", "Note"];
const COLOURS = { pending: "gated", errored: "failed", dropped: "dormant" };

export function showEvents({ now, pending, failed }) {
  show(
    byId("events-tab"),
    section("Failed", failed, "the latest", now),
    section("Pending", pending, "the oldest", now),
  );
}

function section(title, { items, count }, which, now) {
  return html(
    "section",
    { "aria-label": title },
    html("h2", {}, `${title} `, html("small", {}, number(count))),
    count ? table(COLUMNS, items.map((event) => row(event, now))) : note("None."),
    count > items.length && note(`These are ${which} ${items.length}. quiesce events lists all.`),
  );
}

function row(event, now) {
  const text = (name) =>
    event.withheld ? html("span", { class: "withheld" }, "withheld") : html("code", {}, event[name]);
  const waits = event.status === "pending" && event.due > now;
  const notes = [
    waits && `Due in ${roughly(event.due - now)}.`,
    event.tries && `Failed ${counted(event.tries, "time")}.`,
    event.reason,
  ];
  return [
    html("code", {}, event.stream),
    text("id"),
    badge(COLOURS[event.status], event.status),
    `${roughly(now - event.sent)} ago`,
    text("payload"),
    notes.filter(Boolean).join(" "),
  ];
}
