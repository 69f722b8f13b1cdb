// Every view is drawn from its URL alone, so links, reloads and the Back button all work.

import { fill, problem } from "./dom.js";

let views;
let leaving = new AbortController();

/** A view takes {parameters, id, signal} and resolves to its content. The signal fires when it is left. */
export function start(viewsByName) {
  views = viewsByName;
  addEventListener("popstate", render);
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='/']:not([target])");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(link.getAttribute("href"));
  });
  render();
}

export function go(address) {
  if (address !== location.pathname + location.search) history.pushState(null, "", address);
  return render();
}

/** Keeps a setting in the URL without drawing the view again. */
export function remember(name, value) {
  const address = new URL(location);
  value ? address.searchParams.set(name, value) : address.searchParams.delete(name);
  history.replaceState(null, "", address);
}

async function render() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const [, first, id] = location.pathname.split("/");
  const name = first || "search";
  const parameters = Object.fromEntries(new URLSearchParams(location.search));
  document.title = `${parameters.q?.slice(0, 60) || name[0].toUpperCase() + name.slice(1)} · sgplatform`;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.pathname === `/${name}` ? "page" : null;
  }
  const content = await views[name]({ parameters, id, signal }).catch(problem);
  if (signal.aborted) return;
  const main = fill(document.querySelector("main"), content);
  main.className = name;
  main.scrollTop = 0;
  const wanted = main.querySelector("[autofocus]");
  wanted?.focus();
  wanted?.setSelectionRange(wanted.value.length, wanted.value.length);
}
