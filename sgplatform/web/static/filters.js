// Forms whose values are the parameters of the URL.

import { url } from "./api.js";
import { field, h, number, select } from "./dom.js";
import { go } from "./router.js";

/** A change of any of its `.filters` submits it. `kept` are parameters that have no control. */
export function urlForm(kept, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    go(url(location.pathname, { ...kept, ...Object.fromEntries(new FormData(form)) }));
  };
  const onchange = (event) => event.target.closest(".filters") && form.requestSubmit();
  const form = h("form", { onsubmit, onchange }, children);
  return form;
}

export function datasetFilter(store, { dataset }) {
  const options = store.datasets.map(({ name, count }) => [name, `${name} (${number(count)})`]);
  return field("Dataset", select("dataset", [["", "all"], ...options], dataset));
}

export function splitFilter({ split }) {
  return field("Split", select("split", [["", "all"], ...["train", "val", "test"].map((one) => [one, one])], split));
}

export function sourceFilter({ source }) {
  return field("Labels", select("source", [["", "all"], ["human", "human"], ["predicted", "predicted"]], source));
}
