// Turns what the user does into corrections, and sends them with the revision that was on screen.

import { get, post } from "../api.js";
import { toast } from "../dom.js";
import { attributeKey, objectKey, relationKey } from "./state.js";

const CONFLICT =
  "Someone else changed this scene, so your last edit was not saved. This is the scene as it is now: check it, and edit again.";

export class Editor {
  /** Settles when the save under way has, with whether it went through. */
  saving = null;
  #state;
  #warning;

  constructor(state) {
    this.#state = state;
  }

  /** A click on an item, wherever it is drawn. */
  choose(item) {
    const { mode } = this.#state;
    if (mode?.name === "relate") return item?.kind === "object" && item !== mode.subject && this.#relate(mode.subject, item);
    if (mode) this.#state.setMode(null);
    this.#state.select(item);
  }

  /** Accepting and rejecting move on, so that a list is worked through with one key a row. */
  judge(action, item) {
    const { listed } = this.#state;
    const following = listed.slice(listed.indexOf(item) + 1).filter((one) => one.kind !== "rejection");
    const keys = [...following.map((one) => one.key), item.key];
    if (action === "accept" && item.source === "human") return this.#state.selectKey(...keys);
    return this.#send({ action, kind: item.kind, row: item.row }, keys);
  }

  withdraw({ kind, row, key }) {
    return this.#send({ action: "withdraw", kind, row }, [key]);
  }

  rename(item) {
    const { kind, row, objects: [first, second] } = item;
    const keyOf = {
      object: (name) => objectKey(name, item.box),
      relation: (name) => relationKey(first, name, second),
      attribute: (name) => attributeKey(first, name),
    }[kind];
    this.#ask(`Rename “${item.text}” to`, kind === "relation" ? "predicate" : kind, (name) =>
      this.#send({ action: "rename", kind, row, name }, [keyOf(name)]),
    );
  }

  addAttribute(owner) {
    this.#ask(`${owner.text} is`, "attribute", (name) =>
      this.#send({ action: "add_attribute", owner: owner.row, name }, [attributeKey(owner, name)]),
    );
  }

  /** The box of a new object or, given an item, that object's new box. */
  placeBox(drawn, item) {
    const { width, height } = this.#state.scene.image;
    const box = drawn.map((value, place) => Math.round(Math.max(0, Math.min(value, place % 2 ? height : width))));
    if (item) return this.#send({ action: "move", row: item.row, box }, [objectKey(item.label, box), item.key]);
    const add = (label) => this.#send({ action: "add_object", label, box }, [objectKey(label, box)]);
    this.#ask("The new object is a", "object", add, { box });
  }

  markReviewed() {
    return this.#state.scene.reviewed || this.#send({ action: "mark_reviewed" }, []);
  }

  undo() {
    return this.#save("undo", {}, [this.#state.selected?.key]);
  }

  #relate(subject, object) {
    this.#state.select(object);
    const add = (predicate) =>
      this.#send({ action: "add_relation", subject: subject.row, predicate, object: object.row }, [
        relationKey(subject, predicate, object),
      ]);
    this.#ask(`${subject.text} → ${object.text}:`, "predicate", add, { subject });
  }

  #ask(question, role, answer, shown = {}) {
    this.#state.setMode({ name: "ask", question, role, answer, ...shown });
  }

  #send(edit, keysToSelect) {
    return this.#save("corrections", { edits: [edit] }, keysToSelect);
  }

  #save(path, body, keysToSelect) {
    if (this.saving) return false; // its rows are those of a revision that is about to go
    const state = this.#state;
    const { image, dataset, revision } = state.scene;
    const attempt = async () => {
      try {
        state.load(await post(`scenes/${image.id}/${path}`, { ...body, dataset, revision }));
        state.selectKey(...keysToSelect);
        return true;
      } catch (error) {
        this.#warning = toast(error.status === 409 ? CONFLICT : `Not saved: ${error.message}`, { kind: "failure" });
        if (error.status === 409) state.load(await get(`scenes/${image.id}`, { dataset }));
        return false;
      } finally {
        this.saving = null;
        state.setMode(null);
      }
    };
    this.#warning?.remove();
    this.saving = attempt();
    state.setMode(null);
    return this.saving;
  }
}
