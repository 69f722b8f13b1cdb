// The bar under the picture: the commands as buttons, or what is being asked. Also the table of keys.

import { completing } from "../completion.js";
import { fill, h } from "../dom.js";
import { available } from "./commands.js";

const KEY_NAMES = { ArrowDown: "↓", ArrowUp: "↑", Escape: "Esc", Delete: "Del", "Control+z": "Ctrl Z" };
const kbd = (key) => h("kbd", KEY_NAMES[key] ?? key);

export function toolbar(commands, state, editor) {
  // It covers the buttons, so that the picture keeps its size while a box is dragged.
  const cover = h("div.cover");
  const buttons = commands
    .filter((command) => command.button)
    .map((command) => [command, h("button", { onclick: (event) => (event.currentTarget.blur(), command.run()) }, command.label, kbd(command.keys[0]))]);
  const cancel = h("button", { type: "button", onclick: () => state.setMode(null) }, "Cancel", kbd("Escape"));
  const enable = () => {
    for (const [command, button] of buttons) button.disabled = !!editor.saving || !available(command, state);
  };
  state.on("view focus", enable);
  state.on("mode", () => {
    const { mode } = state;
    enable();
    if (!mode) fill(cover);
    else if (mode.name === "ask") fill(cover, question(mode, state, cancel)).querySelector("input").focus();
    else fill(cover, h("span.hint", hint(mode)), cancel);
  });
  return h("footer.commands", buttons.map(([, button]) => button), cover);
}

function hint({ name, subject }) {
  if (name === "relate") return [`Relate ${subject.text} to which object? Click it, or use `, kbd("j"), kbd("k"), " and ", kbd("Enter")];
  return ["Drag out the box. Or: arrows move it, ", kbd("Shift"), " and arrows size it, ", kbd("Enter"), " keeps it"];
}

function question(mode, state, cancel) {
  const input = h("input", { required: true, ariaLabel: mode.question, placeholder: mode.role });
  const onsubmit = (event) => (event.preventDefault(), mode.answer(input.value.trim().toLowerCase()));
  const onkeydown = (event) => event.key === "Escape" && state.setMode(null);
  return h("form", { onsubmit, onkeydown }, h("span.hint", mode.question), completing(input, mode.role), h("button.primary", "Save"), cancel);
}

export function fillHelp(dialog, commands) {
  fill(
    dialog,
    h("h2", "Keys"),
    h("dl", commands.map(({ keys, label }) => h("div", h("dt", keys.map(kbd)), h("dd", label)))),
    h("p.muted", "Scroll to zoom, drag to pan, and drag a corner of the selected box to change it."),
    h("p.muted", "Withdraw forgets one correction or rejection. Done takes the scene out of the review queue."),
    h("button", { onclick: () => dialog.close() }, "Close"),
  );
}
