// The search view: by pattern, by sentence, by likeness to a scene, or all scenes.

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
  const exact = q && !parameters.sentence;
  const box = h("input", { name: "q", value: q ?? "", placeholder: HINT, ariaLabel: "Pattern", autofocus: true });
  const least = { name: "min_score", type: "number", min: 0, max: 1, step: "any", placeholder: "0" };
  const form = urlForm(
    { like },
    h("div.pattern", completing(box), h("button.primary", "Search")),
    h(
      "div.filters",
      datasetFilter(store, parameters),
      splitFilter(parameters),
      (exact || like) && sourceFilter(parameters),
      exact && field("Least score", h("input", { ...least, value: parameters.min_score ?? "" })),
      !like && checkbox("In my own words", { name: "sentence", checked: !!parameters.sentence }),
      like && checkbox("Compare layout too", { name: "layout", checked: !!parameters.layout }),
    ),
  );
  const results = exact ? matches : q ? described : like ? alike : everything;
  return [form, store.datasets.length ? later(results(parameters)) : emptyStore()];
}

function request(parameters) {
  const { dataset, split, source } = parameters;
  return { dataset, split, source, ...paging(parameters) };
}

async function matches(parameters) {
  const { q, min_score, dataset } = parameters;
  const query = { ...request(parameters), pattern: q, min_score };
  const { items, more } = await get("search", query);
  const tiles = items.map((item) => ({ ...item, dataset, badge: item.score.toFixed(2) }));
  const hint = "“In my own words” also finds near matches.";
  return [cypherOf(query), items.length ? await grid(tiles) : empty("No scene matches", hint), pager(parameters, more)];
}

async function described(parameters) {
  const { q, dataset, split } = parameters;
  const { items, more } = await get("search/sentence", { dataset, split, ...paging(parameters), text: q });
  const note = ({ objects }) => [...new Set(objects.map((one) => `${one.variable}: ${one.label}`))].join(", ");
  const tiles = items.map((item) => ({ ...item, dataset, badge: item.score.toFixed(2), note: note(item) }));
  if (!items.length) return empty("Nothing fits", "Try fewer filters.");
  const doubt = !items.some((item) => item.fits) && h("h2", "Nothing fits. These are the nearest.");
  return [doubt, await grid(tiles), pager(parameters, more)];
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
