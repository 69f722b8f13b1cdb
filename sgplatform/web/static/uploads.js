// Ingests the images that are dropped on the page or chosen with the button.

import { sceneUrl, upload, url } from "./api.js";
import { toast } from "./dom.js";
import { go } from "./router.js";

export function acceptUploads() {
  const chooser = document.querySelector("#files");
  const dropping = (on) => document.body.classList.toggle("dropping", on);
  document.querySelector("#add-images").onclick = () => chooser.click();
  chooser.onchange = () => {
    ingest([...chooser.files]);
    chooser.value = "";
  };
  addEventListener("dragstart", (event) => event.preventDefault()); // or a thumbnail would be ingested
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    dropping(true);
  });
  addEventListener("dragleave", (event) => event.relatedTarget || dropping(false));
  addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    dropping(false);
    ingest([...event.dataTransfer.files]);
  });
}

/** They join the dataset that the view is filtered by, if any. */
async function ingest(files) {
  const dataset = location.pathname.startsWith("/scene/") ? null : new URLSearchParams(location.search).get("dataset");
  const startedAt = location.href;
  const stored = [];
  for (const [place, file] of files.entries()) {
    const count = files.length > 1 ? ` (${place + 1} of ${files.length})` : "";
    const waiting = toast(`Analysing ${file.name}${count}…`, { kind: "working", stays: true });
    try {
      stored.push(await upload(file, dataset));
    } catch (error) {
      toast(error.message.includes(file.name) ? error.message : `${file.name}: ${error.message}`, { kind: "failure" });
    }
    waiting.remove();
  }
  if (!stored.length) return;
  const [first] = stored;
  toast(`Added ${stored.length > 1 ? `${stored.length} images` : first.name} to the dataset “${first.dataset}”.`);
  if (location.href !== startedAt) return;
  go(stored.length > 1 ? url("/search", { dataset: first.dataset }) : sceneUrl(first.image, first.dataset));
}
