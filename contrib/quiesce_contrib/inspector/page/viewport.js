// Panning and zooming the drawing.

import { byId } from "./dom.js";

const MARGIN = 32;
const SMALLEST_READABLE = 0.6;
const DRAG_PIXELS = 4;

const drawing = byId("drawing");
let view = { x: 0, y: 0, scale: 1 };
let subject = null;
// Once the user has moved the view, it stays put until another node is chosen.
let moved = false;

export function frame(size, centre, chosen) {
  if (subject?.chosen !== chosen) moved = false;
  subject = { size, centre, chosen };
  if (!moved) fit(SMALLEST_READABLE);
}

function fit(smallest) {
  const { clientWidth, clientHeight } = drawing;
  if (!subject || !clientWidth) return;
  const { size, centre } = subject;
  const room = { width: clientWidth - 2 * MARGIN, height: clientHeight - 2 * MARGIN };
  const scale = Math.max(smallest, Math.min(room.width / size.width, room.height / size.height, 1.1));
  // What fits is centred. Of what does not, the chosen node or else the beginning is shown.
  function offset(free, whole, focus = 0) {
    const spare = free - whole * scale;
    return MARGIN + (spare >= 0 ? spare / 2 : Math.max(spare, Math.min(0, free / 2 - focus * scale)));
  }
  const x = offset(room.width, size.width, centre?.x);
  look({ x, y: offset(room.height, size.height, centre?.y), scale });
}

function look(next) {
  view = next;
  byId("scene").setAttribute("transform", `translate(${view.x} ${view.y}) scale(${view.scale})`);
}

function zoom(factor, x = drawing.clientWidth / 2, y = drawing.clientHeight / 2) {
  const scale = Math.min(3, Math.max(0.03, view.scale * factor));
  const ratio = scale / view.scale;
  moved = true;
  look({ x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio, scale });
}

drawing.addEventListener("wheel", (event) => {
  event.preventDefault();
  const { left, top } = drawing.getBoundingClientRect();
  zoom(Math.exp(-event.deltaY / 500), event.clientX - left, event.clientY - top);
});

let grip = null;
drawing.addEventListener("dragstart", (event) => event.preventDefault());
drawing.addEventListener("pointerdown", (event) => (grip = { event, view }));
drawing.addEventListener("pointermove", (event) => {
  if (!grip || !event.buttons) return void (grip = null);
  const [right, down] = [event.clientX - grip.event.clientX, event.clientY - grip.event.clientY];
  if (Math.hypot(right, down) < DRAG_PIXELS) return;
  drawing.setPointerCapture(event.pointerId); // so that letting go over a box does not choose it
  moved = true;
  look({ ...view, x: grip.view.x + right, y: grip.view.y + down });
});

byId("zoom-in").addEventListener("click", () => zoom(1.3));
byId("zoom-out").addEventListener("click", () => zoom(1 / 1.3));
byId("fit").addEventListener("click", () => {
  fit(0);
  moved = view.scale < SMALLEST_READABLE;
});
new ResizeObserver(() => moved || fit(SMALLEST_READABLE)).observe(drawing);
