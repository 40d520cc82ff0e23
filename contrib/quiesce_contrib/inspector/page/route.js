// The address bar holds the tab and the chosen box, so that links and the back button work.

export function readRoute() {
  const [tab, query] = location.hash.slice(1).split("?");
  const id = new URLSearchParams(query).get("node");
  return {
    tab: ["events", "spans"].includes(tab) ? tab : "graph",
    chosen: /^\d+$/.test(id) ? Number(id) : id,
  };
}

export const linkTo = (id) => `#graph?${new URLSearchParams({ node: id })}`;
