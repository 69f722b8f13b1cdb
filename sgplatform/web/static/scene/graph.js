// The scene's graph, drawn by vis-network. A crowded scene shows the part around the selection.

import { counted, h, kindOf } from "../dom.js";
import { centre } from "./painting.js";

const MOST_NODES = 13;
const MOST_EDGES = 16;
const LOOKS = {
  human: { border: "#0f9068", background: "#dff7ee", dashes: false },
  predicted: { border: "#c07a00", background: "#fff3d9", dashes: [5, 3] },
};
const FOCUS = { border: "#1f63d6", background: "#dbe9ff" };
const FACE = "system-ui, sans-serif";
const OPTIONS = {
  layout: { randomSeed: 1, improvedLayout: false },
  nodes: { shape: "box", margin: 7, borderWidth: 1.5, font: { size: 17, face: FACE, color: "#1b2430" }, labelHighlightBold: false },
  edges: {
    arrows: { to: { enabled: true, scaleFactor: 0.55 } },
    font: { size: 16, face: FACE, color: "#3d4857", strokeWidth: 5, align: "horizontal" },
    widthConstraint: { maximum: 90 },
    selfReference: { size: 16 },
    labelHighlightBold: false,
    hoverWidth: 0,
    selectionWidth: 1,
  },
  interaction: { hover: true },
  physics: {
    solver: "barnesHut",
    barnesHut: { gravitationalConstant: -3400, centralGravity: 0.8, avoidOverlap: 0.5, damping: 0.3 },
    stabilization: { iterations: 250, updateInterval: 250 },
  },
};

export function graphPanel(state, actions, signal) {
  const [surface, notice] = [h("div.surface"), h("p.notice")];
  const [nodes, edges] = [new vis.DataSet(), new vis.DataSet()];
  const network = new vis.Network(surface, { nodes, edges }, OPTIONS);
  let items = new Map();
  let drawn = "";
  signal.addEventListener("abort", () => network.destroy());
  network.on("stabilizationIterationsDone", () => {
    network.setOptions({ physics: { enabled: false } });
    spread(network, surface);
  });
  network.on("resize", () => network.fit());
  network.on("hoverNode", ({ node }) => state.hover(items.get(node)));
  network.on("hoverEdge", ({ edge }) => state.hover(items.get(edge)));
  for (const name of ["blurNode", "blurEdge"]) network.on(name, () => state.hover(null));
  network.on("click", (clicked) => actions.choose(items.get(clicked.nodes[0] ?? clicked.edges[0])));
  surface.onpointerleave = () => state.hover(null);

  function draw(always) {
    const { objects, relations } = excerpt(state);
    const keys = [...objects, ...relations].map((item) => item.key).join("\n");
    if (always || keys !== drawn) {
      drawn = keys;
      items = new Map([...objects, ...relations].map((item) => [item.key, item]));
      const unplaced = objects.filter((object) => !nodes.get(object.key));
      for (const set of [edges, nodes]) set.remove(set.getIds().filter((key) => !items.has(key)));
      nodes.add(unplaced.map((object) => ({ id: object.key, ...startOf(object, objects) })));
      nodes.update(objects.map((object) => node(object, state.visible.attributes)));
      edges.update(relations.map((relation) => edge(relation, relations)));
      if (unplaced.length) {
        network.setOptions({ physics: { enabled: true } });
        network.stabilize();
      }
      const whole = objects.length === state.visible.objects.length && relations.length === state.visible.relations.length;
      const part = `${objects.length} of ${state.visible.objects.length} objects, ${relations.length} of ${counted(state.visible.relations.length, "relation")}`;
      notice.textContent = !objects.length ? "No objects in view" : whole ? "" : `${part}. The graph follows the selection.`;
    }
    const { item, objects: touched, relations: joining } = state.focus;
    const marked = (some) => some.map((one) => one.key).filter((key) => items.has(key));
    const chosen = item?.kind === "object" ? [item] : [...touched];
    network.setSelection({ nodes: marked(chosen), edges: marked(joining) }, { highlightEdges: false });
  }

  state.on("view", () => draw(true));
  state.on("focus", () => draw(false));
  return h("section.graph", surface, notice);
}

/** As much as can be read: relations by their distance from the selection, then by weight. */
function excerpt({ visible, selected }) {
  if (visible.objects.length <= MOST_NODES && visible.relations.length <= MOST_EDGES) return visible;
  const weight = (relation) => relation.score * (relation.salience ?? 1);
  const ranked = visible.relations.toSorted((a, b) => weight(b) - weight(a));
  const joined = new Set(ranked.flatMap((relation) => relation.objects));
  const allFit = joined.size <= MOST_NODES && ranked.length <= MOST_EDGES;
  const objects = new Set([...(allFit ? joined : []), ...(selected?.objects ?? [])].filter((object) => object.kind));
  if (allFit && joined.size) return { objects: [...objects], relations: ranked };
  const relations = new Set(selected?.kind === "relation" ? [selected] : []);
  const fromAnywhere = !objects.size;
  for (let hop = 0; hop < 2; hop++) {
    for (const relation of ranked.filter((one) => fromAnywhere || one.objects.some((object) => objects.has(object)))) {
      const size = new Set([...objects, ...relation.objects]).size;
      if (relations.size >= MOST_EDGES || size > MOST_NODES) continue;
      relations.add(relation);
      for (const object of relation.objects) objects.add(object);
    }
  }
  return { objects: objects.size ? [...objects] : visible.objects.slice(0, MOST_NODES), relations: [...relations] };
}

/** The forces make a tight, round layout. This stretches it over the panel. */
function spread(network, { clientWidth, clientHeight }) {
  const places = Object.entries(network.getPositions());
  const extent = (axis) => Math.max(...places.map(([, at]) => at[axis])) - Math.min(...places.map(([, at]) => at[axis]));
  const scale = Math.min(1, clientHeight / (extent("y") + 90), clientWidth / (extent("x") + 160));
  const factor = (room, axis) => Math.max(1, Math.min(room / extent(axis), 1.8)) || 1;
  const [wider, taller] = [factor(clientWidth / scale - 160, "x"), factor(clientHeight / scale - 90, "y")];
  for (const [id, { x, y }] of places) network.moveNode(id, x * wider, y * taller);
  network.fit();
}

/** The layout starts from where things are in the picture, so that the two stay alike. */
function startOf(object, objects) {
  const [x, y] = [0, 1].map((axis) => {
    const values = objects.map(({ box }) => centre(box)[axis]);
    const [least, most] = [Math.min(...values), Math.max(...values)];
    return ((centre(object.box)[axis] - least) / (most - least || 1) - 0.5) * [520, 300][axis] + (object.row % 5);
  });
  return { x, y };
}

function node(object, attributes) {
  const { dashes, ...colours } = LOOKS[kindOf(object)];
  const names = attributes.filter((one) => one.objects[0] === object).slice(0, 2).map((one) => one.name);
  const label = names.length ? `${object.text}\n(${names.join(", ")})` : object.text;
  return { id: object.key, label, color: { ...colours, highlight: FOCUS, hover: FOCUS }, shapeProperties: { borderDashes: dashes } };
}

/** The more salient, the thicker. Edges between the same two objects fan out. */
function edge(relation, relations) {
  const { border, dashes } = LOOKS[kindOf(relation)];
  const [from, to] = relation.objects.map((object) => object.key);
  const parallel = relations.filter((one) => one.objects.every((object) => relation.objects.includes(object)));
  const same = parallel.filter((one) => one.subject === relation.subject);
  return {
    id: relation.key,
    from,
    to,
    label: relation.name.length > 18 ? `${relation.name.slice(0, 15)}…` : relation.name,
    dashes,
    length: 110 + 4 * Math.min(relation.name.length, 14),
    width: 1.2 + 3 * (relation.salience ?? 0.15),
    color: { color: border, highlight: FOCUS.border, hover: FOCUS.border },
    smooth: parallel.length > 1 && { type: "curvedCW", roundness: 0.18 + 0.25 * same.indexOf(relation) },
  };
}
