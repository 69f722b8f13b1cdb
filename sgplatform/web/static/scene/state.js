// What the panels of the scene view share: the scene, what is in view of it, and what is pointed at.

import { kindOf } from "../dom.js";

export const COLOURS = { human: "#2fe0a2", predicted: "#ffb937", focus: "#6aa6ff" };

/**
 * An item is a row of the scene, with its `kind`, `row`, a `text`, and the `objects` that it is about.
 * Its `key` outlasts an edit, while its row may not.
 * Panels listen for "view" (other items are visible), "focus" (selection or hover) and "mode".
 */
export class State extends EventTarget {
  filter = { least: 0, hidden: null, text: "" };
  selected = null;
  hovered = null;
  /** Null, or what is under way: {name: "relate", subject}, {name: "box", box, item} or {name: "ask"}. */
  mode = null;

  on(names, listener) {
    for (const name of names.split(" ")) this.addEventListener(name, listener);
  }

  tell(name) {
    this.dispatchEvent(new Event(name));
  }

  load(scene) {
    const key = this.selected?.key;
    this.scene = scene;
    this.objects = objectItems(scene);
    this.relations = scene.relations.map((relation, row) => relationItem(relation, row, this.objects));
    this.relations.sort((a, b) => b.score - a.score);
    this.attributes = scene.attributes.map((attribute, row) => attributeItem(attribute, row, this.objects));
    this.rejections = scene.rejections.map(rejectionItem);
    this.hovered = null;
    this.#show(key);
  }

  setFilter(change) {
    Object.assign(this.filter, change);
    this.#show(this.selected?.key);
  }

  select(item) {
    this.selected = item ?? null;
    this.tell("focus");
  }

  /** Selects the first of the keys that is visible. */
  selectKey(...keys) {
    const items = new Map(this.listed.map((item) => [item.key, item]));
    this.select(items.get(keys.find((key) => items.has(key))));
  }

  hover(item) {
    if ((item ?? null) === this.hovered) return;
    this.hovered = item ?? null;
    this.tell("focus");
  }

  setMode(mode) {
    this.mode = mode;
    this.tell("mode");
  }

  /** The hovered item, else the selected one, with the relations and objects that it touches. */
  get focus() {
    const item = this.hovered ?? this.selected;
    const touching = (relation) => relation === item || relation.objects.includes(item);
    const relations = this.visible.relations.filter(touching);
    return { item, relations, objects: new Set([item ?? [], relations].flat().flatMap((one) => one.objects)) };
  }

  #show(selectedKey) {
    const { least, hidden, text } = this.filter;
    const passes = (item) => item.score >= least && kindOf(item) !== hidden;
    const named = (item) => item.text.includes(text);
    const sure = (item) => passes(item) && named(item) && item.objects.every((object) => object.score >= least);
    const [relations, attributes] = [this.relations.filter(sure), this.attributes.filter(sure)];
    // A predicted relation may join objects that people have labelled.
    const needed = new Set([...relations, ...attributes].flatMap((item) => item.objects));
    const objects = this.objects.filter((object) => sure(object) || needed.has(object));
    const byOwner = Map.groupBy(attributes, (attribute) => attribute.objects[0]);
    const things = objects.flatMap((object) => [object, ...(byOwner.get(object) ?? [])]);
    this.visible = { relations, attributes, objects, things, rejections: this.rejections.filter(named) };
    this.listed = [...relations, ...things, ...this.visible.rejections];
    this.selected = this.listed.find((item) => item.key === selectedKey) ?? null;
    this.tell("view");
  }
}

export const objectKey = (label, box) => `${label}\t${box.map(Math.round)}`;
export const relationKey = (subject, predicate, object) => `${subject.key}\t${predicate}\t${object.key}`;
export const attributeKey = (owner, name) => `${owner.key}\t${name}`;

/** Objects of one class are numbered from left to right, which edits of other kinds leave as it is. */
function objectItems(scene) {
  const items = scene.objects.map((object, row) => ({ ...object, kind: "object", row }));
  const keys = new Set();
  for (const same of Map.groupBy(items, (item) => item.label).values()) {
    same.sort((a, b) => a.box[0] - b.box[0] || a.box[1] - b.box[1]);
    for (const [place, item] of same.entries()) {
      let key = objectKey(item.label, item.box);
      while (keys.has(key)) key += "+";
      keys.add(key);
      const text = same.length > 1 ? `${item.label} ${place + 1}` : item.label;
      Object.assign(item, { key, text, name: item.label, objects: [item] });
    }
  }
  return items;
}

function relationItem(relation, row, all) {
  const [subject, object, name] = [all[relation.subject], all[relation.object], relation.predicate];
  const [key, text] = [relationKey(subject, name, object), `${subject.text} ${name} ${object.text}`];
  return { ...relation, kind: "relation", row, key, text, name, objects: [subject, object] };
}

function attributeItem(attribute, row, all) {
  const [owner, { name }] = [all[attribute.owner], attribute];
  return { ...attribute, kind: "attribute", row, key: attributeKey(owner, name), text: `${name} ${owner.text}`, objects: [owner] };
}

function rejectionItem({ kind, label, box, name, object_label, object_box }, row) {
  const words = kind === "attribute" ? [name, label] : [label, name, object_label];
  const objects = [{ text: label, box }, ...(object_box ? [{ text: object_label, box: object_box }] : [])];
  const text = words.filter(Boolean).join(" ");
  return { kind: "rejection", row, key: `not ${text} ${box} ${object_box}`, text, objects };
}
