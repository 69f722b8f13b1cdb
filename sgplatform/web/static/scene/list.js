// The scene's rows as a list, in the order in which the keyboard steps through them.

import { fill, h, kindOf, number, percent, styled } from "../dom.js";

export function listPanel(state, actions) {
  const list = h("section.rows", { role: "listbox", ariaLabel: "Relations and objects", onpointerleave: () => state.hover(null) });
  let elements = new Map();
  let marked = [];
  let scrolledTo;

  function row(item) {
    const properties = { role: "option", onclick: () => actions.choose(item), onpointermove: () => state.hover(item) };
    const element = h(`div.row.${item.kind}`, properties, item.kind === "rejection" ? h("s.text", item.text) : cells(item));
    if (item.source) element.classList.add(kindOf(item));
    elements.set(item, element);
    return element;
  }

  function mark() {
    const { selected, hovered } = state;
    for (const element of marked) Object.assign(element, { ariaSelected: false }).classList.remove("near");
    const near = hovered ? [hovered, ...state.focus.relations] : [];
    marked = [selected, ...near].map((item) => elements.get(item)).filter(Boolean);
    for (const item of near) elements.get(item)?.classList.add("near");
    if (selected) elements.get(selected).ariaSelected = true;
    if (selected !== scrolledTo) elements.get((scrolledTo = selected))?.scrollIntoView({ block: "nearest" });
  }

  state.on("view", () => {
    const { relations, objects, things, rejections } = state.visible;
    const heading = (title, shown, all, ...columns) =>
      h("h3", h("span.text", title, h("small", shown < all ? `${number(shown)} of ${number(all)}` : number(all))), columns);
    elements = new Map();
    fill(
      list,
      h("div", heading("Relations", relations.length, state.relations.length, h("small", "salience"), h("small.score", "score")), relations.map(row)),
      h("div", heading("Objects", objects.length, state.objects.length), things.map(row)),
      rejections.length > 0 && h("div", heading("Rejected", rejections.length, state.rejections.length), rejections.map(row)),
    );
    mark();
  });
  state.on("focus", mark);
  return list;
}

function cells(item) {
  const [subject, object] = item.objects;
  const words = { relation: [subject.text, " ", h("b", item.name), " ", object?.text], attribute: item.name }[item.kind];
  const salience = item.salience != null && styled(h("i"), { width: percent(Math.min(item.salience, 1)) });
  return [
    h("span.text", { title: `${item.text} (${item.source})` }, words ?? item.text),
    salience && h("span.track", { title: `salience ${item.salience.toFixed(2)}` }, salience),
    h("span.score", item.source === "human" ? "human" : item.score.toFixed(2)),
  ];
}
