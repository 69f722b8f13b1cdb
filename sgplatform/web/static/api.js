// Calls the JSON API.

/** A path with the parameters that have a value. A list is repeated. */
export function url(path, parameters = {}) {
  const pairs = Object.entries(parameters)
    .flatMap(([name, value]) => [value].flat().map((one) => [name, one]))
    .filter(([, value]) => value != null && value !== "" && value !== false);
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

export const get = (path, parameters) => call(url(`/api/${path}`, parameters));

export const post = (path, body) =>
  call(`/api/${path}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  });

export const upload = (file, dataset) =>
  call(url("/api/uploads", { name: file.name, dataset }), { method: "POST", body: file });

export const pictureUrl = (id, size) => url(`/api/images/${id}`, { size });
export const sceneUrl = (id, dataset) => url(`/scene/${id}`, { dataset });

async function call(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("The server does not answer. Is `sgp serve` still running?");
  });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({ detail: `The server failed (${response.status}).` }));
  throw Object.assign(new Error(detail), { status: response.status });
}
