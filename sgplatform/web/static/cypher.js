// The read-only Cypher console.

import { get, post, sceneUrl, url } from "./api.js";
import { counted, empty, field, h, later, select, table } from "./dom.js";
import { urlForm } from "./filters.js";
import { grid } from "./grid.js";

const EXAMPLE = `MATCH (image:Image)-[:CONTAINS]->(s:Object)-[r:RELATES]->(o:Object)
RETURN image.id AS image, s.label AS subject, r.predicate AS predicate, o.label AS object, r.score AS score
LIMIT 25`;
const MOST_SCENES = 96;
const isId = (value) => typeof value === "string" && /^[0-9a-f]{32}$/.test(value);

export async function cypherView({ parameters }) {
  const { q, values, as } = parameters;
  const text = h("textarea", { name: "q", value: q ?? EXAMPLE, ariaLabel: "Cypher", spellcheck: false, autofocus: true });
  const given = h("input.values", { name: "values", value: values ?? "", placeholder: '{"name": "value"}' });
  const form = urlForm(
    { as },
    text,
    h(
      "div.console-bar",
      field("Library", await library(text, given)),
      field("Parameters", given),
      h("button.primary", "Run ", h("kbd", "Ctrl ↵")),
    ),
  );
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  return [form, q ? later(results(parameters)) : h("p.muted", "Queries here only read. Return an image's id or node to see scenes.")];
}

async function library(text, given) {
  const queries = await get("queries");
  const options = queries.map(({ name, summary }) => [name, `${name}: ${summary}`]);
  const menu = select("", [["", "Choose a named query…"], ...options]);
  menu.onchange = () => {
    const query = queries.find(({ name }) => name === menu.value);
    if (!query) return;
    [text.value, given.value] = [query.text, JSON.stringify(query.parameters)];
    given.focus();
  };
  return menu;
}

async function results(parameters) {
  const { rows, truncated, seconds } = await post("cypher", { text: parameters.q, parameters: parse(parameters.values) });
  if (!rows.length) return empty("No rows");
  const scenes = scenesOf(rows);
  const asScenes = parameters.as === "scenes" && scenes.length > 0;
  const tab = (as, label, current) =>
    h("a", { href: url("/cypher", { ...parameters, as }), ariaCurrent: current ? "page" : null }, label);
  const summary = `${truncated ? "The first " : ""}${counted(rows.length, "row")} in ${Math.round(seconds * 1000)} ms`;
  const cut = asScenes && scenes.length > MOST_SCENES && `; the first ${MOST_SCENES} scenes`;
  return [
    h("div.tabs", tab(null, "table", !asScenes), scenes.length > 0 && tab("scenes", "scenes", asScenes), h("span.muted", summary, cut)),
    asScenes ? await grid(scenes.slice(0, MOST_SCENES)) : h("section.card", table(rows.map(linked))),
  ];
}

function parse(values) {
  try {
    return JSON.parse(values || "{}");
  } catch (error) {
    throw new Error(`The parameters must be JSON, such as {"label": "horse"}. ${error.message}`);
  }
}

/** Image ids lead to their scenes. */
function linked(row) {
  const shown = (value) => (isId(value) ? h("a", { href: sceneUrl(value) }, value) : value);
  return Object.fromEntries(Object.entries(row).map(([name, value]) => [name, shown(value)]));
}

/** The images that the rows name anywhere, each with the boxes in its rows. */
function scenesOf(rows) {
  const scenes = new Map();
  for (const row of rows) {
    const parts = [...partsOf(row)];
    const objects = parts
      .filter((part) => part?.label && (part.box?.length === 4 || part.x2 != null))
      .map((part) => ({ box: [part.x1, part.y1, part.x2, part.y2], ...part }));
    const ids = [...new Set(parts.filter(isId))];
    for (const image of ids) {
      if (!scenes.has(image)) scenes.set(image, { image, objects: [] });
      if (ids.length === 1) scenes.get(image).objects.push(...objects);
    }
  }
  return [...scenes.values()];
}

function* partsOf(value) {
  yield value;
  if (value && typeof value === "object") for (const part of Object.values(value)) yield* partsOf(part);
}
