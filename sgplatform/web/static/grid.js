// A page of thumbnails, with objects outlined.

import { get, pictureUrl, sceneUrl, url } from "./api.js";
import { empty, h, kindOf, percent, styled } from "./dom.js";

export const PAGE_SIZE = 24;
const TILE_SHAPE = 4 / 3;

/** The scenes of the last grid, which the scene view steps through. */
export const trail = { scenes: [], from: null };

export const paging = (parameters) => ({ offset: (pageOf(parameters) - 1) * PAGE_SIZE, limit: PAGE_SIZE });
const pageOf = (parameters) => Math.max(parseInt(parameters.page) || 1, 1);

/** Items have `image`, and may have `name`, `dataset`, `objects`, `badge` and `note`. */
export async function grid(items) {
  const known = items.length ? await get("images", { id: items.map((item) => item.image) }) : [];
  const images = new Map(known.map((image) => [image.id, image]));
  const shown = items.filter((item) => images.has(item.image));
  Object.assign(trail, { scenes: shown, from: location.pathname + location.search });
  return h("div.grid", shown.map((item) => tile(item, images.get(item.image))));
}

function tile(item, image) {
  const { width, height } = image;
  const name = item.name ?? image.name;
  const wide = width / height / TILE_SHAPE;
  const missing = h("span.missing", "no image file");
  const onerror = (event) => event.target.replaceWith(missing);
  const frame = h(
    "div.frame",
    image.has_file ? h("img", { src: pictureUrl(image.id, "small"), alt: "", loading: "lazy", onerror }) : missing,
    (item.objects ?? []).map((object, place) => outline(object, place, image)),
  );
  styled(frame, { width: percent(Math.min(wide, 1)), height: percent(Math.min(1 / wide, 1)) });
  return h(
    "article.tile",
    h(
      "a",
      { href: sceneUrl(image.id, item.dataset), title: name },
      h("div.mount", frame),
      h("div.caption", h("span.name", name), item.badge && h("span.badge", item.badge)),
      item.note && h("div.note", item.note),
    ),
    h("a.alike", { href: url("/search", { like: image.id }) }, "More like this"),
  );
}

function outline(object, place, { width, height }) {
  const [x1, y1, x2, y2] = object.box;
  // Tags lie outside their boxes where there is room, above and below in turn.
  const side = place % 2 ? (y2 < 0.92 * height ? "below" : "low") : y1 > 0.08 * height ? "above" : "high";
  return styled(h(`div.outline.${kindOf(object)}`, h(`span.${side}`, object.label)), {
    left: percent(x1 / width),
    top: percent(y1 / height),
    width: percent((x2 - x1) / width),
    height: percent((y2 - y1) / height),
  });
}

export function pager(parameters, more) {
  const page = pageOf(parameters);
  const link = (to, text) => h("a.button", { href: url(location.pathname, { ...parameters, page: to }) }, text);
  if (page === 1 && !more) return null;
  return h("div.pager", page > 1 && link(page - 1, "← Previous"), `Page ${page}`, more && link(page + 1, "Next →"));
}

export const emptyStore = () =>
  empty(
    "This store has no scenes yet",
    "Drop images anywhere on this page, or run one of these:",
    h("code", "sgp ingest FOLDER"),
    h("code", "sgp import FORMAT FILE --dataset NAME"),
  );
