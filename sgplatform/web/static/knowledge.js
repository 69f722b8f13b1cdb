// The knowledge view: distributions, a pair's prior, runs and models.

import { get, url } from "./api.js";
import { completing } from "./completion.js";
import { fill, h, later, number, percent, select, styled, table } from "./dom.js";
import { datasetFilter, sourceFilter, urlForm } from "./filters.js";

const TABS = { distributions, priors, runs, models };
const ROLES = { object: "Classes", predicate: "Predicates", attribute: "Attributes" };

export async function knowledgeView({ parameters }) {
  const shown = Object.hasOwn(TABS, parameters.tab) ? parameters.tab : "distributions";
  const tab = (name) => {
    const href = url("/knowledge", { tab: name, dataset: parameters.dataset });
    return h("a", { href, ariaCurrent: name === shown ? "page" : null }, name);
  };
  return [h("div.tabs", Object.keys(TABS).map(tab)), later(TABS[shown](parameters))];
}

const card = (title, ...content) => h("section.card", h("h2", title), content);
const none = (text) => h("p.muted", text);

/** Rows are {name, value, href}. */
function bars(rows, format = number) {
  const most = Math.max(...rows.map((row) => row.value));
  const bar = ({ name, value, href }) =>
    h(
      "a.bar",
      { href, title: name },
      h("span.name", name),
      h("span.track", styled(h("i"), { width: percent(value / most) })),
      h("span.number", format(value)),
    );
  return rows.length ? rows.map(bar) : none("None yet.");
}

/** Quotes keep a name whole in a pattern. */
const quoted = (name) => (/^\p{L}+$/u.test(name) ? name : `"${name}"`);
const PATTERNS = { object: (name) => name, predicate: (name) => `* ${name} *`, attribute: (name) => `${name} *` };

async function distributions(parameters) {
  const { dataset, source } = parameters;
  const store = await get("store");
  const chart = async (role) => {
    const rows = await get(`distributions/${role}`, { dataset, source, limit: 25 });
    const href = (name) => url("/search", { q: PATTERNS[role](quoted(name)), dataset, source });
    return bars(rows.map(({ name, count }) => ({ name, value: count, href: href(name) })));
  };
  const sizes = get("stats", { dataset }).then((rows) => (rows.length ? table(rows) : none("None yet.")));
  return [
    urlForm({}, h("div.filters", datasetFilter(store, parameters), sourceFilter(parameters))),
    h("div.cards", Object.entries(ROLES).map(([role, title]) => card(title, later(chart(role))))),
    card("Datasets", later(sizes)),
  ];
}

async function priors(parameters) {
  const [store, pairs] = await Promise.all([get("store"), get("pairs", { dataset: parameters.dataset })]);
  if (!pairs.length) {
    return [
      urlForm({ tab: "priors" }, h("div.filters", datasetFilter(store, parameters))),
      card("Priors", none("A prior counts human relations outside val and test. Correct a scene, or import some.")),
    ];
  }
  const { dataset, subject, object } = { ...pairs[0], ...parameters };
  const label = (name, value) => completing(h("input", { name, value, required: true, ariaLabel: name }), "object");
  const datasets = select("dataset", store.datasets.map(({ name }) => [name, name]), dataset);
  const controls = [h("span.filters", datasets), label("subject", subject), "→", label("object", object)];
  const commonest = pairs
    .filter((pair) => pair.dataset === dataset)
    .map(({ count, ...pair }) => ({
      name: `${pair.subject} → ${pair.object}`,
      value: count,
      href: url("/knowledge", { tab: "priors", ...pair }),
    }));
  return h(
    "div.priors",
    card("Commonest pairs", bars(commonest)),
    h("div", urlForm({ tab: "priors" }, h("div.pair", controls, h("button", "Show"))), prior({ dataset, subject, object })),
  );
}

function prior(pair) {
  const pattern = (name) => `${quoted(pair.subject)} ${quoted(name)} ${quoted(pair.object)}`;
  const href = (name) => url("/search", { q: pattern(name) + (pair.subject === pair.object ? "#2" : ""), dataset: pair.dataset });
  const chart = async (kind, column, format) => {
    const rows = (await get(`prior/${kind}`, pair)).slice(0, 10);
    return bars(rows.map((row) => ({ name: row.name, value: row[column], href: href(row.name) })), format);
  };
  return [
    h(
      "div.cards",
      card("Observed predicates", later(chart("observed", "count"))),
      card("Prior after the random walk", later(chart("walked", "walked", (share) => `${(100 * share).toFixed(1)}%`))),
    ),
    card("ABS statistics", h("img.plot", { src: url("/api/prior/plot", pair), alt: "Box arrangements and scaling factors" })),
  ];
}

const facts = (values) =>
  h(
    "div.facts",
    Object.entries(values).map(([name, value]) =>
      h("span", h("small", name.replaceAll("_", " ")), typeof value === "number" ? number(value) : asText(value)),
    ),
  );
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

async function runs() {
  const rows = (await get("runs", { limit: 100 })).map((run) => ({
    run: run.id,
    kind: run.kind,
    status: h(run.status === "done" ? "span" : "span.warning", run.status),
    started: new Date(`${run.started}Z`).toLocaleString(),
    seconds: run.seconds,
    model: run.model,
    results: h("div", facts(run.results), run.error && h("p.warning", run.error), runDetails(run)),
  }));
  return card("Runs", rows.length ? table(rows) : none("Each ingest, import and training will be listed here."));
}

function runDetails(run) {
  const failures = h("div");
  const ontoggle = () => run.failed && fill(failures, later(get(`runs/${run.id}/failures`).then(table)));
  return h("details", { ontoggle }, h("summary", "Settings", run.failed > 0 && " and failed files"), facts(run.settings), failures);
}

async function models() {
  const rows = (await get("models")).map((model) => ({
    model: h("div", h("b", model.model), model.default && h("span.badge", "default")),
    kind: model.kind,
    architecture: model.architecture,
    trained_on: model.data,
    created: model.created ? new Date(`${model.created}Z`).toLocaleString() : "bundled",
    metrics: facts(model.metrics),
  }));
  return card("Models", none("Metrics are on each model's own validation scenes."), table(rows));
}
