// The scene view: the picture beside its graph and its rows.

import { get, sceneUrl, url } from "../api.js";
import { checkbox, fill, h, select } from "../dom.js";
import { go, remember } from "../router.js";
import { commandsFor, listenToKeys } from "./commands.js";
import { Editor } from "./editor.js";
import { graphPanel } from "./graph.js";
import { listPanel } from "./list.js";
import { Picture } from "./picture.js";
import { State } from "./state.js";
import { fillHelp, toolbar } from "./toolbar.js";

export async function sceneView({ id, parameters, signal }) {
  const scene = await get(`scenes/${encodeURIComponent(id)}`, { dataset: parameters.dataset });
  if (signal.aborted) return null;
  document.title = `${scene.image.name} · sgplatform`;
  const state = new State();
  state.load(scene);
  const editor = new Editor(state);
  const picture = new Picture(state, editor, signal);
  const [help, filter] = [h("dialog.keys"), rowFilter(state)];
  const commands = commandsFor(state, editor, picture, { help, filter });
  fillHelp(help, commands);
  listenToKeys(commands, state, editor, picture, signal);
  const content = [
    h("div.scene-bar", heading(state), viewControls(state, parameters), links(scene, commands)),
    h("div.stage", picture.element, toolbar(commands, state, editor)),
    h("aside", graphPanel(state, editor), filter, listPanel(state, editor)),
    help,
  ];
  state.setFilter({ least: Number(parameters.min_score) || 0, hidden: parameters.hide });
  state.setMode(null);
  return content;
}

function heading(state) {
  const { image, dataset, split } = state.scene;
  const datasets = select("dataset", image.datasets.map((name) => [name, name]), dataset);
  Object.assign(datasets, { ariaLabel: "Dataset", onchange: () => go(sceneUrl(image.id, datasets.value)) });
  const reviewed = h("span.badge", "reviewed");
  state.on("view", () => (reviewed.hidden = !state.scene.reviewed));
  return h(
    "div.title",
    h("h1", { title: image.name }, image.name),
    image.datasets.length > 1 ? datasets : h("span.badge", dataset),
    split && h("span.badge", split),
    reviewed,
    h("span.muted", `${image.width}×${image.height}`),
  );
}

function viewControls(state, parameters) {
  const shown = h("output");
  const slider = h("input", { type: "range", min: 0, max: 1, step: 0.01, value: parameters.min_score ?? 0 });
  slider.oninput = () => state.setFilter({ least: slider.valueAsNumber });
  slider.onchange = () => remember("min_score", slider.valueAsNumber);
  const toggles = ["human", "predicted"].map((kind) => {
    const onchange = (event) => {
      state.setFilter({ hidden: event.target.checked ? null : kind });
      remember("hide", state.filter.hidden);
    };
    const toggle = checkbox(h(`span.swatch.${kind}`, kind), { onchange });
    state.on("view", () => (toggle.firstChild.checked = state.filter.hidden !== kind));
    return toggle;
  });
  state.on("view", () => fill(shown, state.filter.least.toFixed(2)));
  return [h("label.field", h("span", "Score ≥"), slider, shown), toggles];
}

function rowFilter(state) {
  const input = h("input.row-filter", { type: "search", placeholder: "Filter by name   /", ariaLabel: "Filter the rows" });
  input.oninput = () => state.setFilter({ text: input.value.toLowerCase().trim() });
  input.addEventListener("keydown", (event) => ["Enter", "Escape", "ArrowDown"].includes(event.key) && input.blur());
  return input;
}

function links(scene, commands) {
  const button = (key, text) => {
    const { label, run, when } = commands.find(({ keys }) => keys.includes(key));
    return h("button", { onclick: run, title: `${label} (${key})`, ariaLabel: label, disabled: when && !when() }, text);
  };
  return [
    h("a.button", { href: url("/search", { like: scene.image.id }) }, "More like this"),
    h("span.buttons", button("0", "Fit"), button("p", "←"), button("n", "→"), button("?", "?")),
  ];
}
