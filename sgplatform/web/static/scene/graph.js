// The scene's graph. A crowded scene shows the part around the selection.

import { counted, h, kindOf } from "../dom.js";
import { layOut } from "./graph_layout.js";
import { graphView, sizeOf } from "./graph_view.js";
import { centre } from "./painting.js";

const MOST_NODES = 13;
const MOST_EDGES = 16;

export function graphPanel(state, actions) {
  const view = graphView({ hover: (item) => state.hover(item), choose: (item) => actions.choose(item) });
  const notice = h("p.notice");
  let nodes = new Map();
  let drawn = "";

  function draw(always) {
    const { objects, relations } = excerpt(state);
    const keys = [...objects, ...relations].map((item) => item.key).join("\n");
    if (always || keys !== drawn) {
      drawn = keys;
      const before = nodes;
      nodes = new Map(objects.map((object) => [object.key, { ...before.get(object.key), ...node(object, state.visible.attributes) }]));
      const edges = relations.filter((one) => one.objects.every(({ key }) => nodes.has(key))).map((one) => edge(one, relations, nodes));
      if (objects.some(({ key }) => !before.has(key))) {
        const room = [4, 3].map((side) => side * (95 + 4.5 * objects.length));
        for (const one of nodes.values()) one.home = one.at ?? startOf(one.item, objects, room);
        layOut([...nodes.values()], edges, room);
        view.fit(room);
      }
      view.show([...nodes.values()], edges);
      const whole = objects.length === state.visible.objects.length && relations.length === state.visible.relations.length;
      const part = `${objects.length} of ${state.visible.objects.length} objects, ${relations.length} of ${counted(state.visible.relations.length, "relation")}`;
      notice.textContent = !objects.length ? "No objects in view" : whole ? "" : `${part}. The graph follows the selection.`;
    }
    const { item, objects: touched, relations: joining } = state.focus;
    view.highlight(new Set([...(item?.kind === "object" ? [item] : touched), ...joining]));
  }

  state.on("view", () => draw(true));
  state.on("focus", () => draw(false));
  return h("section.graph", h("div.surface", view.root), notice);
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

/** The layout starts from where things are in the picture, so that the two stay alike. */
function startOf(object, objects, room) {
  return [0, 1].map((axis) => {
    const values = objects.map(({ box }) => centre(box)[axis]);
    const [least, most] = [Math.min(...values), Math.max(...values)];
    return most > least ? ((centre(object.box)[axis] - least) / (most - least) - 0.5) * 0.8 * room[axis] : 0;
  });
}

const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 3)}…` : text);

function node(object, attributes) {
  const names = attributes.filter((one) => one.objects[0] === object).slice(0, 2).map((one) => one.name);
  const lines = [object.text, ...(names.length ? [`(${names.join(", ")})`] : [])].map((line) => shortened(line, 28));
  return { item: object, kind: kindOf(object), lines, size: sizeOf(lines, 8) };
}

/** The more salient, the thicker. Edges between the same two objects fan out. */
function edge(relation, relations, nodes) {
  const [from, to] = relation.objects.map((object) => nodes.get(object.key));
  const parallel = relations.filter((one) => one.objects.every((object) => relation.objects.includes(object)));
  const same = parallel.filter((one) => one.subject === relation.subject);
  const label = shortened(relation.name, 18);
  const size = sizeOf([label], 0);
  // Labels of vertical edges sit side by side, so they need more room than the line height.
  const gap = 30 + size[0] / 4;
  const offset = same.length < parallel.length ? 0.5 : (1 - same.length) / 2;
  const bend = gap * (same.indexOf(relation) + (from === to ? 0 : offset));
  return { item: relation, kind: kindOf(relation), from, to, label, size, bend, width: 1.2 + 3 * (relation.salience ?? 0.15) };
}
