// The tabs, and asking the server again and again for what the open one shows.

import { showDetails } from "./details.js";
import { byId } from "./dom.js";
import { showEvents } from "./events.js";
import { showGraph, setGraph } from "./graph.js";
import { readRoute } from "./route.js";
import { showSpans } from "./spans.js";

const LEAST_PAUSE_MS = 1000;
const PATIENCE_MS = 3000;
// Looking holds up runs, so the page rests this many times as long as it waited for the server.
const REST = 9;
const LONGEST_PAUSE_MS = 30000;

let round = new AbortController();
let lastGraph = "";

class Refusal extends Error {}

async function ask(path, signal) {
  const response = await fetch(`api/${path}`, { signal });
  const text = await response.text();
  if (response.ok) return text;
  if (response.status === 404) return "null";
  const isJson = response.headers.get("content-type") === "application/json";
  throw new Refusal(isJson ? JSON.parse(text).error : text);
}

async function refresh({ tab, chosen }, look) {
  if (tab === "events") return showEvents(JSON.parse(await look("events")));
  if (tab === "spans") return showSpans(JSON.parse(await look("spans")));
  if (typeof chosen === "number") showDetails(JSON.parse(await look(`nodes/${chosen}`)));
  const text = await look("graph");
  if (text !== lastGraph) setGraph(JSON.parse((lastGraph = text)));
}

function report(state, text) {
  const connection = byId("connection");
  connection.className = state;
  if (connection.textContent !== text) connection.textContent = text;
}

async function follow(route, signal) {
  let waited = 0;
  async function look(path) {
    const started = performance.now();
    const slow = setTimeout(report, PATIENCE_MS, "gated", "Waiting for the runtime");
    try {
      return await ask(path, signal);
    } finally {
      clearTimeout(slow);
      waited += performance.now() - started;
    }
  }

  let connected = false;
  while (!signal.aborted) {
    waited = 0;
    try {
      if (!connected) {
        const { store, space } = JSON.parse(await look("runtime"));
        byId("store").textContent = `${space} · ${store}`;
      }
      await refresh(route, look);
      connected = true;
      report("live", "Connected");
    } catch (error) {
      if (signal.aborted) return;
      connected = false;
      report("failed", error instanceof Refusal ? error.message : "Disconnected, trying again");
    }
    const pause = Math.min(Math.max(LEAST_PAUSE_MS, REST * waited), LONGEST_PAUSE_MS);
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}

function start() {
  const route = readRoute();
  for (const link of document.querySelectorAll("nav a")) {
    const open = link.hash === `#${route.tab}`;
    link.ariaCurrent = open ? "page" : null;
    byId(`${link.hash.slice(1)}-tab`).hidden = !open;
  }
  if (route.tab === "graph") showGraph();
  round.abort();
  round = new AbortController();
  if (!document.hidden) follow(route, round.signal);
}

addEventListener("hashchange", start);
document.addEventListener("visibilitychange", start);
start();
