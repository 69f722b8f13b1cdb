// Everything that a key or a button does in the scene view, as one table.

import { sceneUrl } from "../api.js";
import { trail } from "../grid.js";
import { go } from "../router.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** Each has `keys`, a `label`, `run`, and maybe `when`. A `button` is shown under the picture. */
export function commandsFor(state, editor, picture, { help, filter }) {
  const is = (...kinds) => () => kinds.includes(state.selected?.kind);
  const isRow = is("object", "relation", "attribute");
  const isOwned = is("object", "attribute");
  const owner = () => state.selected.objects[0];
  const isThis = ({ image, dataset }) => image === state.scene.image.id && (!dataset || dataset === state.scene.dataset);
  const place = () => trail.scenes.findIndex(isThis);
  const neighbour = (step) => place() >= 0 && trail.scenes[place() + step];
  const visit = (scene) => go(scene ? sceneUrl(scene.image, scene.dataset) : place() >= 0 ? trail.from : "/review");
  const revealing = async (work) => (await work, state.selected && picture.reveal(state.selected));
  const judge = (action) => () => revealing(editor.judge(action, state.selected));

  function step(by) {
    const items = state.mode?.name === "relate" ? state.visible.objects : state.listed;
    state.hover(null);
    state.select(items.at(state.selected ? (items.indexOf(state.selected) + by) % items.length : Math.min(by, 0)));
    revealing();
  }

  const relate = () => (state.select(owner()), state.setMode({ name: "relate", subject: owner() }));
  const move = () => state.setMode({ name: "box", box: state.selected.box, item: state.selected });
  const done = async () => (await editor.markReviewed()) && visit(neighbour(1));
  return [
    { keys: ["j", "ArrowDown"], label: "Next row", run: () => step(1), inModes: true },
    { keys: ["k", "ArrowUp"], label: "Previous row", run: () => step(-1), inModes: true },
    { keys: ["a"], label: "Accept", button: true, when: isRow, run: judge("accept") },
    { keys: ["x", "Delete"], label: "Reject", button: true, when: isRow, run: judge("reject") },
    { keys: ["e"], label: "Rename", button: true, asks: true, when: isRow, run: () => editor.rename(state.selected) },
    { keys: ["r"], label: "Relate", button: true, when: isOwned, run: relate },
    { keys: ["t"], label: "Attribute", button: true, asks: true, when: isOwned, run: () => editor.addAttribute(owner()) },
    { keys: ["m"], label: "Move", button: true, when: is("object"), run: move },
    { keys: ["b"], label: "New box", button: true, run: () => state.setMode({ name: "box" }) },
    {
      keys: ["w"],
      label: "Withdraw",
      button: true,
      when: () => is("rejection")() || state.selected?.source === "human",
      run: () => editor.withdraw(state.selected),
    },
    { keys: ["u", "Control+z"], label: "Undo", button: true, when: () => state.scene.undo_steps > 0, run: () => editor.undo() },
    { keys: ["d"], label: "Done", button: true, run: done },
    { keys: ["n"], label: "Next scene", when: () => neighbour(1), run: () => visit(neighbour(1)) },
    { keys: ["p"], label: "Previous scene", when: () => neighbour(-1), run: () => visit(neighbour(-1)) },
    { keys: ["z"], label: "Zoom to the selection", when: () => state.selected, run: () => picture.approach(state.selected) },
    { keys: ["+", "="], label: "Zoom in", run: () => picture.zoom(1.4), inModes: true },
    { keys: ["-"], label: "Zoom out", run: () => picture.zoom(1 / 1.4), inModes: true },
    { keys: ["0"], label: "Whole picture", run: () => picture.fit(), inModes: true },
    { keys: ["/"], label: "Filter the rows", asks: true, run: () => filter.focus(), inModes: true },
    { keys: ["Escape"], label: "Cancel, or deselect", run: () => (state.mode ? state.setMode(null) : state.select(null)), inModes: true },
    { keys: ["?"], label: "These keys", run: () => help.showModal() },
  ];
}

export const available = (command, state) => (!state.mode || command.inModes) && !!(command.when?.() ?? true);

/** Keys typed during a save wait for it, and are dropped if it fails: they were meant for another state. */
export function listenToKeys(commands, state, editor, picture, signal) {
  const waiting = [];

  function press(key, shift) {
    const { mode, selected } = state;
    if (mode?.name === "box" && (key in ARROWS || key === "Enter")) {
      const { box, step } = picture.middle;
      if (key === "Enter" && mode.box) return editor.placeBox(mode.box, mode.item);
      const moved = (value, place) => (shift && place < 2 ? value : value + step * ARROWS[key][place % 2]);
      const next = mode.box?.map(moved) ?? box;
      if (next[2] > next[0] && next[3] > next[1]) state.setMode({ ...mode, box: next });
    } else if (mode?.name === "relate" && key === "Enter") editor.choose(selected);
    else if (commandOf(key) && available(commandOf(key), state)) commandOf(key).run();
  }

  async function catchUp() {
    while (waiting.length) {
      if (editor.saving && !(await editor.saving)) waiting.length = 0;
      await new Promise((resume) => setTimeout(resume)); // lets the command that saved finish
      if (signal.aborted) return;
      if (waiting.length) press(...waiting.shift());
    }
  }

  const commandOf = (key) => commands.find(({ keys }) => keys.includes(key));
  const onKey = (event) => {
    const key = (event.ctrlKey || event.metaKey ? "Control+" : "") + event.key;
    const ours = commandOf(key) || (state.mode && (key in ARROWS || key === "Enter"));
    const typing = event.target.matches("input:not([type=checkbox], [type=range]), select, dialog, dialog *");
    if (!ours || typing || event.altKey || (event.target.type === "range" && key in ARROWS)) return;
    event.preventDefault();
    if (!editor.saving && !waiting.length) return press(key, event.shiftKey);
    // Letters after a key that asks for a name are that name, not commands.
    if (waiting.some(([earlier]) => commandOf(earlier)?.asks || earlier === "Enter")) return;
    if (waiting.push([key, event.shiftKey]) === 1) catchUp();
  };
  addEventListener("keydown", onKey, { signal });
}
