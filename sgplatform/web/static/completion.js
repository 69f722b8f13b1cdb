// A text box that offers the store's names.

import { get } from "./api.js";
import { fill, h, number } from "./dom.js";

/** Completes a pattern or, given a role, one name. Enter keeps what was typed unless an offer is marked. */
export function completing(input, role) {
  const list = h("ul.offers", { role: "listbox" });
  let offers = [];
  let marked = -1;
  let asked = 0;

  function show(some, place = -1) {
    [offers, marked] = [some, place];
    input.ariaExpanded = offers.length > 0;
    fill(list, offers.map(option));
  }

  function option(offer, place) {
    const onmousedown = (event) => (event.preventDefault(), take(offer));
    const properties = { role: "option", ariaSelected: place === marked, onmousedown };
    return h("li", properties, offer.name, h("small", role ? "" : `${offer.role} · `, number(offer.count)));
  }

  async function ask() {
    const mine = ++asked;
    const found = await get("completions", { text: input.value, role }).catch(() => []);
    if (mine === asked && document.activeElement === input) show(found);
  }

  function close() {
    asked++;
    show([]);
  }

  function take(offer) {
    input.value = offer.text;
    close();
    role ? input.form.requestSubmit() : ask();
  }

  Object.assign(input, { role: "combobox", autocomplete: "off", spellcheck: false });
  input.addEventListener("input", () => (show(offers), ask()));
  input.addEventListener("click", ask);
  input.addEventListener("blur", close);
  if (role) input.addEventListener("focus", ask);
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) offers.length ? show(offers, Math.max(-1, Math.min(marked + step, offers.length - 1))) : ask();
    else if (event.key === "Enter" && marked >= 0) take(offers[marked]);
    else if (event.key === "Tab" && !event.shiftKey && offers.length && input.value) {
      const offer = offers[Math.max(marked, 0)];
      if (offer.text === input.value) return;
      input.value = offer.text;
      role ? close() : ask();
    } else return ["Escape", "Enter"].includes(event.key) ? close() : undefined;
    event.preventDefault();
  });
  return h("span.completing", input, list);
}
