// Builds elements. Strings become text nodes, so a label or a file name can never be markup.

/** h("a.tile.wide", {href, onclick}, ...children). Null and false children are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(properties)) {
    // As a property, a handler that happens to return false would cancel its event.
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element[name] = value;
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export function styled(element, style) {
  Object.assign(element.style, style);
  return element;
}

export const percent = (share) => `${100 * share}%`;
export const number = (value) =>
  value.toLocaleString("en", Math.abs(value) < 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const kindOf = (row) => (row.source === "human" ? "human" : "predicted");
export const problem = (error) => h("pre.problem", { role: "alert" }, error.message);
export const empty = (title, ...hints) => h("div.empty", h("h2", title), hints.map((hint) => h("p", hint)));
export const field = (label, control) => h("label.field", h("span", label), control);

/** Options are [value, text]. */
export function select(name, options, value) {
  const known = !value || options.some(([one]) => one === value);
  const all = known ? options : [...options, [value, value]];
  return h("select", { name }, all.map(([one, text]) => h("option", { value: one, selected: one === value }, text)));
}

export function checkbox(label, properties) {
  return h("label.check", h("input", { type: "checkbox", ...properties }), label);
}

export function table(rows, columns = Object.keys(rows[0] ?? {})) {
  const numeric = (column) => (rows.some((row) => typeof row[column] === "number") ? ".number" : "");
  const kinds = columns.map(numeric);
  const head = h("tr", columns.map((column, place) => h(`th${kinds[place]}`, column.replaceAll("_", " "))));
  const body = rows.map((row) => h("tr", columns.map((column, place) => h(`td${kinds[place]}`, cell(row[column])))));
  return h("div.scrolling", h("table", h("thead", head), h("tbody", body)));
}

function cell(value) {
  if (value == null || value instanceof Node) return value;
  if (typeof value === "number") return number(value);
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

/** A placeholder that is filled when the content arrives, or with the reason why it did not. */
export function later(content) {
  const element = h("div", h("p.loading", "Loading…"));
  content.then((children) => fill(element, children), (error) => fill(element, problem(error)));
  return element;
}

/** A message in the corner. One that `stays` goes when it is clicked or removed. */
export function toast(message, { kind = "note", stays = kind === "failure" } = {}) {
  const element = h(`div.toast.${kind}`, { onclick: () => element.remove() }, message);
  document.querySelector("#toasts").append(element);
  if (!stays) setTimeout(() => element.remove(), 4000);
  return element;
}
