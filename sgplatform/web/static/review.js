// The review queue.

import { get } from "./api.js";
import { empty, h, later } from "./dom.js";
import { datasetFilter, splitFilter, urlForm } from "./filters.js";
import { emptyStore, grid, pager, paging } from "./grid.js";

export async function reviewView({ parameters }) {
  const store = await get("store");
  return [
    h("h1", "Review queue"),
    h("p.lead", "The scenes that the model is least sure of come first. One leaves when it is corrected or marked done."),
    urlForm({}, h("div.filters", datasetFilter(store, parameters), splitFilter(parameters))),
    store.datasets.length ? later(queue(parameters)) : emptyStore(),
  ];
}

async function queue(parameters) {
  const { dataset, split } = parameters;
  const { items, more } = await get("review", { dataset, split, ...paging(parameters) });
  const tiles = items.map((item) => ({ ...item, badge: `doubt ${item.doubt.toFixed(2)}`, note: !dataset && item.dataset }));
  const done = empty("Nothing to review", "Scenes come here when a model has made predictions on them.");
  return [items.length ? await grid(tiles) : done, pager(parameters, more)];
}
