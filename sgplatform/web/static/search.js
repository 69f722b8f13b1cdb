// The search view: by pattern, by likeness to a scene, or all scenes.

import { get, sceneUrl, url } from "./api.js";
import { completing } from "./completion.js";
import { checkbox, empty, field, fill, h, later } from "./dom.js";
import { datasetFilter, sourceFilter, splitFilter, urlForm } from "./filters.js";
import { emptyStore, grid, pager, paging } from "./grid.js";

const HINT = "person ride horse, horse on grass    ·    red car * tree    ·    3+ person, not dog";

export async function searchView({ parameters }) {
  const store = await get("store");
  const q = parameters.q?.trim();
  const like = q ? undefined : parameters.like;
  const box = h("input", { name: "q", value: q ?? "", placeholder: HINT, ariaLabel: "Pattern", autofocus: true });
  const least = { name: "min_score", type: "number", min: 0, max: 1, step: "any", placeholder: "0" };
  const form = urlForm(
    { like },
    h("div.pattern", completing(box), h("button.primary", "Search")),
    h(
      "div.filters",
      datasetFilter(store, parameters),
      splitFilter(parameters),
      (q || like) && sourceFilter(parameters),
      q && field("Least score", h("input", { ...least, value: parameters.min_score ?? "" })),
      q && checkbox("Near matches too", { name: "fuzzy", checked: !!parameters.fuzzy }),
      like && checkbox("Compare layout too", { name: "layout", checked: !!parameters.layout }),
    ),
  );
  const results = q ? matches : like ? alike : everything;
  return [form, store.datasets.length ? later(results(parameters)) : emptyStore()];
}

function request(parameters) {
  const { dataset, split, source } = parameters;
  return { dataset, split, source, ...paging(parameters) };
}

async function matches(parameters) {
  const { q, min_score, fuzzy, dataset } = parameters;
  const query = { ...request(parameters), pattern: q, min_score, fuzzy };
  const { items, more } = await get("search", query);
  const note = (item) => item.match !== "exact" && `${item.match} match`;
  const tiles = items.map((item) => ({ ...item, dataset, badge: item.score.toFixed(2), note: note(item) }));
  const hint = fuzzy ? "Try fewer filters." : "“Near matches too” also tries synonyms and parts of the pattern.";
  return [cypherOf(query), items.length ? await grid(tiles) : empty("No scene matches", hint), pager(parameters, more)];
}

function cypherOf(query) {
  const body = h("div");
  const statement = async () => {
    const { cypher } = await get("search/cypher", query);
    return [h("pre", cypher), h("a.button", { href: url("/cypher", { q: cypher }) }, "Open in the console")];
  };
  const ontoggle = () => body.firstChild ?? fill(body, later(statement()));
  return h("details.explained", { ontoggle }, h("summary", "The Cypher behind this search"), body);
}

async function alike(parameters) {
  const { like, layout, dataset } = parameters;
  const [{ items, more }, [image]] = await Promise.all([
    get("similar", { ...request(parameters), image: like, layout }),
    get("images", { id: like }),
  ]);
  const tiles = items.map((item) => ({ ...item, dataset, badge: item.score.toFixed(2), note: item.shared.join(", ") }));
  return [
    h("h2", "Scenes like ", h("a", { href: sceneUrl(like) }, image.name)),
    items.length ? await grid(tiles) : empty("No scene shares anything with this one"),
    pager(parameters, more),
  ];
}

async function everything(parameters) {
  const { items, more } = await get("scenes", request(parameters));
  const tiles = items.map((item) => ({ ...item, badge: !parameters.dataset && item.dataset }));
  return [items.length ? await grid(tiles) : empty("No scenes here", "Try fewer filters."), pager(parameters, more)];
}
