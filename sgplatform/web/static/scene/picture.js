// The picture: zoom, pan, pointing at objects, and dragging out boxes.

import { pictureUrl } from "../api.js";
import { h } from "../dom.js";
import { centre, cornersOf, paintScene } from "./painting.js";

const MOST_SCALE = 16;
const GRIP = 7;
const area = ([x1, y1, x2, y2]) => (x2 - x1) * (y2 - y1);

export class Picture {
  #canvas = h("canvas", { ariaLabel: "The picture with its objects" });
  #notice = h("p.notice");
  element = h("section.picture", this.#canvas, this.#notice);
  /** A point of the picture is at `offset + scale * point` on the canvas. */
  #scale = 1;
  #offset = [0, 0];
  #size = [0, 0];
  #fitted = true;
  #pixels = {};
  #frame = 0;
  #state;
  #image;

  /** `actions` has `choose(item)` and `placeBox(box, item)`. */
  constructor(state, actions, signal) {
    [this.#state, this.#image] = [state, state.scene.image];
    state.on("view focus mode", () => this.#redraw());
    state.on("mode", () => this.element.classList.toggle("drawing", state.mode?.name === "box"));
    const observer = new ResizeObserver(([{ contentRect }]) => this.#resize(contentRect));
    observer.observe(this.element);
    signal.addEventListener("abort", () => observer.disconnect());
    Object.assign(this.#canvas, {
      onwheel: (event) => (event.preventDefault(), this.zoom(Math.exp(-event.deltaY * 0.002), pointOf(event))),
      onpointerdown: (event) => event.button === 0 && this.#drag(event, actions),
      onpointermove: (event) => event.buttons || this.#point(pointOf(event)),
      onpointerleave: () => state.hover(null),
    });
    this.#image.has_file ? this.#load("medium") : (this.#notice.textContent = "Known from annotations only: no image file.");
  }

  fit() {
    this.#show([0, 0, this.#image.width, this.#image.height], 0.97);
    this.#fitted = true;
  }

  /** Zooms to an item's objects. */
  approach({ objects }) {
    const edge = (place, pick) => pick(...objects.map(({ box }) => box[place]));
    this.#show([edge(0, Math.min), edge(1, Math.min), edge(2, Math.max), edge(3, Math.max)], 0.55, 2.5);
  }

  /** Zooms to an item only if it is out of sight or too small to judge. */
  reveal(item) {
    const boxes = item.objects.map(({ box }) => this.#onScreen(box));
    const outside = (box) => centre(box).some((value, axis) => value < 0 || value > this.#size[axis]);
    if (boxes.some(outside) || boxes.every((box) => area(box) < 24 * 24)) this.approach(item);
  }

  zoom(factor, about = this.#size.map((side) => side / 2)) {
    const least = Math.min(this.#size[0] / this.#image.width, this.#size[1] / this.#image.height) * 0.5;
    const point = this.#inPicture(about);
    this.#scale = Math.max(least, Math.min(this.#scale * factor, MOST_SCALE));
    this.#moveTo(about.map((value, axis) => value - point[axis] * this.#scale));
  }

  /** A box in the middle of what is in sight, and the length of a keyboard step. */
  get middle() {
    const [x, y] = this.#inPicture(this.#size.map((side) => side / 2));
    const half = 50 / this.#scale;
    return { box: [x - half, y - half, x + half, y + half], step: 6 / this.#scale };
  }

  #show(box, share, mostScale = MOST_SCALE) {
    const fitting = (axis) => (this.#size[axis] * share) / (box[axis + 2] - box[axis]);
    this.#scale = Math.min(fitting(0), fitting(1), mostScale);
    this.#moveTo(centre(box).map((value, axis) => this.#size[axis] / 2 - value * this.#scale));
  }

  #moveTo(offset) {
    [this.#offset, this.#fitted] = [offset, false];
    this.#redraw();
  }

  #resize({ width, height }) {
    this.#size = [width, height];
    Object.assign(this.#canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    if (this.#fitted) this.fit();
    this.#draw();
  }

  #onScreen = (box) => box.map((value, place) => this.#offset[place % 2] + value * this.#scale);
  #inPicture = (point) => point.map((value, axis) => (value - this.#offset[axis]) / this.#scale);

  /** The smallest object there, since it could not be reached otherwise. */
  #objectAt(point) {
    const [x, y] = this.#inPicture(point);
    const holds = ({ box: [x1, y1, x2, y2] }) => x1 <= x && x <= x2 && y1 <= y && y <= y2;
    return this.#state.visible.objects.filter(holds).sort((a, b) => area(a.box) - area(b.box))[0];
  }

  /** If the point grips a corner of the selected object: the opposite corner, which stays. */
  #anchorFor(point) {
    const { mode, selected } = this.#state;
    if (mode || selected?.kind !== "object") return null;
    const near = (corner) => corner.every((value, axis) => Math.abs(value - point[axis]) <= GRIP);
    const gripped = cornersOf(this.#onScreen(selected.box)).findIndex(near);
    return gripped < 0 ? null : cornersOf(selected.box)[(gripped + 2) % 4];
  }

  #point(point) {
    const gripping = !!this.#anchorFor(point);
    this.element.classList.toggle("gripping", gripping);
    this.#state.hover(gripping || this.#state.mode?.name === "box" ? null : this.#objectAt(point));
  }

  #drag(down, actions) {
    const [state, start, offset] = [this.#state, pointOf(down), this.#offset];
    const drawing = state.mode?.name === "box";
    const anchor = drawing ? this.#inPicture(start) : this.#anchorFor(start);
    const item = drawing ? state.mode.item : state.selected;
    const dragging = new AbortController();
    const on = (name, listener) => this.#canvas.addEventListener(name, listener, { signal: dragging.signal });
    let moved = false;
    this.#canvas.setPointerCapture(down.pointerId);
    on("pointermove", (event) => {
      const point = pointOf(event);
      if (!(moved ||= Math.hypot(point[0] - start[0], point[1] - start[1]) > 3)) return;
      if (!anchor) return this.#moveTo(point.map((value, axis) => offset[axis] + value - start[axis]));
      const end = this.#inPicture(point);
      const box = [Math.min, Math.max].flatMap((pick) => [0, 1].map((axis) => pick(anchor[axis], end[axis])));
      state.setMode({ name: "box", box, item });
    });
    on("pointerup", () => {
      if (moved && anchor && state.mode?.box) actions.placeBox(state.mode.box, item);
      else if (!moved && !anchor) actions.choose(this.#objectAt(start));
    });
    on("lostpointercapture", () => dragging.abort());
  }

  async #load(size) {
    this.#pixels[size] = null;
    const response = await fetch(pictureUrl(this.#image.id, size));
    if (response.ok) this.#pixels[size] = await createImageBitmap(await response.blob());
    else this.#notice.textContent = (await response.json()).detail;
    this.#redraw();
  }

  #redraw() {
    this.#frame ||= requestAnimationFrame(() => ((this.#frame = 0), this.#draw()));
  }

  /** All of a large picture's pixels are fetched, and drawn, only when the zoom can show them. */
  #sharpestNeeded() {
    const { medium, full } = this.#pixels;
    const shownWidth = this.#image.width * this.#scale * devicePixelRatio;
    if (!medium || medium.width >= Math.min(shownWidth / 1.25, this.#image.width)) return medium;
    if (full === undefined) this.#load("full");
    return full ?? medium;
  }

  #draw() {
    const context = this.#canvas.getContext("2d");
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, ...this.#size);
    const place = [...this.#offset, this.#image.width * this.#scale, this.#image.height * this.#scale];
    const pixels = this.#sharpestNeeded();
    pixels ? context.drawImage(pixels, ...place) : Object.assign(context, { fillStyle: "#39424e" }).fillRect(...place);
    paintScene(context, this.#state, this.#onScreen);
  }
}

const pointOf = (event) => [event.offsetX, event.offsetY];
