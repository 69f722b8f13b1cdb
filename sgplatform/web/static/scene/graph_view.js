// Draws nodes and labelled arrows as SVG. Nodes can be dragged, and the view panned and zoomed.

import { between, distance } from "./graph_layout.js";

const LINE = 19;
const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: "16px system-ui, sans-serif" });

export const sizeOf = (lines, padding) => [
  Math.max(...lines.map((line) => ruler.measureText(line).width)) + 2 * padding,
  LINE * lines.length + padding,
];

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** `hover` and `choose` get the `item` of a node or an edge, or nothing. */
export function graphView({ hover, choose }) {
  const root = svg("svg", { role: "img", "aria-label": "Scene graph" });
  const partOf = new WeakMap();
  let [nodes, edges, box, drag, focused] = [[], [], [0, 0, 1, 1], null, new Set()];
  const partAt = (event) => partOf.get(event.target.closest("g"));
  const pointOf = (event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(root.getScreenCTM().inverse());
  const look = (next) => root.setAttribute("viewBox", (box = next).join(" "));

  function paint() {
    const groups = [...edges, ...nodes].map((part) => {
      const group = part.from ? edgeShape(part) : nodeShape(part);
      partOf.set(group, part);
      return group;
    });
    root.replaceChildren(...groups);
    highlight(focused);
  }

  function highlight(items) {
    focused = items;
    for (const group of root.children) group.classList.toggle("focus", items.has(partOf.get(group).item));
  }

  root.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    drag = { part: partAt(event), last: pointOf(event), start: [event.clientX, event.clientY], moved: false };
    root.setPointerCapture(event.pointerId);
  });
  root.addEventListener("pointermove", (event) => {
    if (!drag) return hover(partAt(event)?.item);
    drag.moved ||= distance(drag.start, [event.clientX, event.clientY]) > 4;
    if (!drag.moved) return;
    const [point, node] = [pointOf(event), drag.part];
    const [dx, dy] = [point.x - drag.last.x, point.y - drag.last.y];
    if (!node?.at) return look([box[0] - dx, box[1] - dy, box[2], box[3]]);
    Object.assign(node, { at: [node.at[0] + dx, node.at[1] + dy], pinned: true });
    drag.last = point;
    paint();
  });
  root.addEventListener("pointerup", () => drag && !drag.moved && choose(drag.part?.item));
  root.addEventListener("lostpointercapture", () => (drag = null));
  root.addEventListener("pointerleave", () => hover(null));
  root.addEventListener("wheel", (event) => {
    event.preventDefault();
    const { x, y } = pointOf(event);
    const scale = Math.min(Math.max(box[2] * 1.1 ** Math.sign(event.deltaY), 100), 3000) / box[2];
    look([x + (box[0] - x) * scale, y + (box[1] - y) * scale, box[2] * scale, box[3] * scale]);
  }, { passive: false });

  return {
    root,
    highlight,
    show(newNodes, newEdges) {
      [nodes, edges] = [newNodes, newEdges];
      paint();
    },
    fit: ([width, height]) => look([-width / 2 - 14, -height / 2 - 14, width + 28, height + 28]),
  };
}

function nodeShape({ at: [x, y], size: [width, height], lines, kind }) {
  const rect = svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: 6 });
  const texts = lines.map((line, row) => svg("text", { x, y: y + LINE * (row - (lines.length - 1) / 2) }, line));
  return svg("g", { class: `node ${kind}` }, rect, ...texts);
}

/** `bend` is how far the middle of the arrow lies to the side. A loop points towards the centre of the view. */
function edgeShape({ from, to, bend, width, label, kind }) {
  const length = distance(from.at, to.at) || 1;
  const side = [(to.at[1] - from.at[1]) / length, (from.at[0] - to.at[0]) / length];
  const inwards = (from.at[1] > 0 ? -1 : 1) * (from.size[1] / 2 + 30 + 2 * bend);
  const [first, second] =
    from === to
      ? [-45, 45].map((dx) => [from.at[0] + dx, from.at[1] + inwards])
      : [1 / 3, 2 / 3].map((share) => between(from.at, to.at, share).map((value, axis) => value + (4 / 3) * bend * side[axis]));
  const [start, tip] = [borderPoint(from, first), borderPoint(to, second)];
  const base = between(tip, second, (7 + width) / (distance(tip, second) || 1));
  const wing = (sign) => [base[0] + sign * 0.5 * (tip[1] - base[1]), base[1] - sign * 0.5 * (tip[0] - base[0])];
  const [x, y] = between(between(start, base, 0.5), between(first, second, 0.5), 0.75);
  const d = `M${start} C${first} ${second} ${base}`;
  return svg(
    "g",
    { class: `edge ${kind}` },
    svg("path", { d, class: "hit-area" }),
    svg("path", { d, class: "line", "stroke-width": width }),
    svg("polygon", { points: [tip, wing(1), wing(-1)].join(" ") }),
    svg("text", { x, y }, label),
  );
}

function borderPoint({ at, size }, towards) {
  const shares = [0, 1].map((axis) => (size[axis] / 2 + 1) / Math.abs(towards[axis] - at[axis]));
  return between(at, towards, Math.min(...shares, 0.9));
}
