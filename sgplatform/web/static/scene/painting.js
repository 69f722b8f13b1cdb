// Draws boxes, tags and arrows over the picture. Coordinates here are the screen's.

import { kindOf } from "../dom.js";
import { COLOURS } from "./state.js";

const MOST_TAGS = 60;
const MOST_ARROWS = 12;
const TAG_HEIGHT = 18;
const INK = "#10151c";

/** `onScreen` turns a box of the picture into one of the canvas. */
export function paintScene(context, state, onScreen) {
  const { item, objects, relations } = state.focus;
  const { width, height } = context.canvas.getBoundingClientRect();
  const inSight = state.visible.objects
    .map((object) => [object, onScreen(object.box)])
    .filter(([, [x1, y1, x2, y2]]) => x2 > 0 && y2 > 0 && x1 < width && y1 < height);
  const colourOf = (object) => (object.kind ? COLOURS[kindOf(object)] : "#ff6b6b");
  const tags = [];
  const tag = (...details) => paintTag(context, tags, ...details);
  context.font = "600 12px system-ui, sans-serif";
  context.textBaseline = "middle";

  context.globalAlpha = item ? 0.45 : 1;
  for (const [object, box] of inSight) {
    if (!objects.has(object)) outline(context, box, colourOf(object), inSight.length > MOST_TAGS ? 1 : 1.6, object);
  }
  context.globalAlpha = 1;
  for (const object of objects) {
    outline(context, onScreen(object.box), colourOf(object), item.objects.includes(object) ? 3.2 : 1.8, object);
  }
  const arrows = relations.slice(0, MOST_ARROWS).map((one) => [one, ...one.objects.map(({ box }) => centre(onScreen(box)))]);
  for (const [, from, to] of arrows) arrow(context, from, to);
  for (const object of objects) tag(object.text, cornerOf(onScreen(object.box)), colourOf(object));
  for (const [relation, from, to] of arrows) {
    const half = context.measureText(relation.name).width / 2 + 4;
    tag(relation.name, [(from[0] + to[0]) / 2 - half, (from[1] + to[1] - TAG_HEIGHT) / 2], "#fff");
  }
  if (!item && inSight.length <= MOST_TAGS) {
    for (const [object, box] of inSight) tag(object.text, cornerOf(box), colourOf(object));
  }

  const { mode, selected } = state;
  if (mode?.subject) outline(context, onScreen(mode.subject.box), COLOURS.focus, 3.2);
  if (mode?.box) outline(context, onScreen(mode.box), COLOURS.focus, 3.2);
  else if (!mode && selected?.kind === "object") handles(context, onScreen(selected.box));
}

export const cornersOf = ([x1, y1, x2, y2]) => [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];
export const centre = ([x1, y1, x2, y2]) => [(x1 + x2) / 2, (y1 + y2) / 2];
const cornerOf = ([x1, y1]) => [Math.max(x1 - 1, 0), Math.max(y1 - TAG_HEIGHT, 0)];

/** Predictions are dashed, so that colour is not all that tells them apart. */
function outline(context, [x1, y1, x2, y2], colour, lineWidth, object) {
  context.beginPath();
  context.rect(x1, y1, x2 - x1, y2 - y1);
  stroke(context, colour, lineWidth, object?.source && object.source !== "human" ? [7, 4] : []);
}

function stroke(context, colour, lineWidth, dashes = []) {
  context.setLineDash(dashes);
  for (const [strokeStyle, extra] of [["#0007", 1.5], [colour, 0]]) {
    Object.assign(context, { strokeStyle, lineWidth: lineWidth + extra }).stroke();
  }
}

function arrow(context, [x1, y1], [x2, y2]) {
  const angle = Math.atan2(y2 - y1, x2 - x1);
  context.beginPath();
  context.moveTo(x1, y1);
  context.lineTo(x2, y2);
  for (const turn of [-0.45, 0.45]) {
    context.moveTo(x2 - 11 * Math.cos(angle + turn), y2 - 11 * Math.sin(angle + turn));
    context.lineTo(x2, y2);
  }
  stroke(context, "#fff", 2);
}

/** A tag moves down past those in its way, or is left out. */
function paintTag(context, placed, text, [x, top], colour) {
  const width = context.measureText(text).width + 8;
  const isFree = (y) => !placed.some((one) => x < one.x + one.width && one.x < x + width && Math.abs(y - one.y) < TAG_HEIGHT - 1);
  const y = [top, top + TAG_HEIGHT].find(isFree);
  if (y === undefined) return;
  placed.push({ x, y, width });
  Object.assign(context, { fillStyle: colour }).fillRect(x, y, width, TAG_HEIGHT);
  Object.assign(context, { fillStyle: INK }).fillText(text, x + 4, y + TAG_HEIGHT / 2 + 1);
}

function handles(context, box) {
  for (const [x, y] of cornersOf(box)) {
    Object.assign(context, { fillStyle: INK }).fillRect(x - 4, y - 4, 8, 8);
    Object.assign(context, { fillStyle: "#fff" }).fillRect(x - 3, y - 3, 6, 6);
  }
}
