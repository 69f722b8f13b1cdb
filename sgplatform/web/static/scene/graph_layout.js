// Places the nodes of a small graph on a grid, by local search: no overlaps, few crossings, short edges.

const [COLUMNS, ROWS, PASSES] = [11, 9, 4];
const EDGE_LENGTH = 150;

/**
 * Sets `at` on each node. A node has `size` and `home`, where it prefers to be; `pinned` ones do not move.
 * An edge has the nodes `from` and `to`, and the `size` of its label. `room` is the width and height to fill.
 */
export function layOut(nodes, edges, room) {
  for (const node of nodes) node.at = node.home;
  const links = edges.filter((edge) => edge.from !== edge.to);
  for (let pass = 0; pass < PASSES; pass++) {
    for (const node of nodes.filter((one) => !one.pinned)) {
      let best = { cost: Infinity };
      for (const at of gridPoints(node.size, room)) {
        node.at = at;
        const cost = costOf(node, nodes, links);
        if (cost < best.cost) best = { cost, at };
      }
      node.at = best.at;
    }
  }
}

function* gridPoints([width, height], [across, down]) {
  for (let column = 0; column < COLUMNS; column++) {
    for (let row = 0; row < ROWS; row++) {
      yield [(column / (COLUMNS - 1) - 0.5) * (across - width), (row / (ROWS - 1) - 0.5) * (down - height)];
    }
  }
}

/** The terms that depend on where this node is. */
function costOf(node, nodes, edges) {
  const labels = edges.map(({ from, to, size }) => ({ at: between(from.at, to.at, 0.5), size }));
  let cost = distance(node.at, node.home) / 250;
  for (const other of nodes) if (other !== node && overlap(node, other, 18)) cost += 30;
  edges.forEach((edge, index) => {
    if (edge.from !== node && edge.to !== node) {
      cost += 8 * overlap(node, labels[index], 4) + 6 * passesThrough(edge, node);
      return;
    }
    cost += ((distance(edge.from.at, edge.to.at) - EDGE_LENGTH) / 110) ** 2;
    for (const other of nodes) cost += 8 * overlap(other, labels[index], 8) + 6 * passesThrough(edge, other);
    edges.forEach((other, place) => {
      const shared = [other.from, other.to].filter((end) => end === edge.from || end === edge.to).length;
      if (shared < 2) cost += 6 * overlap(labels[index], labels[place], 4);
      if (!shared && separates(edge, other) && separates(other, edge)) cost += 2.5;
    });
  });
  return cost;
}

export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
export const between = (a, b, share) => [a[0] + (b[0] - a[0]) * share, a[1] + (b[1] - a[1]) * share];
const overlap = (a, b, gap) => [0, 1].every((axis) => Math.abs(a.at[axis] - b.at[axis]) < (a.size[axis] + b.size[axis]) / 2 + gap);

function passesThrough({ from, to }, node) {
  if (node === from || node === to) return false;
  return [0.2, 0.35, 0.65, 0.8].some((share) => overlap(node, { at: between(from.at, to.at, share), size: [0, 0] }, 8));
}

/** Whether the line through `edge` has the ends of `other` on opposite sides. */
function separates({ from: { at: a }, to: { at: b } }, other) {
  const side = ([x, y]) => (b[0] - a[0]) * (y - a[1]) - (b[1] - a[1]) * (x - a[0]);
  return side(other.from.at) * side(other.to.at) < 0;
}
