import { get } from "./api.js";
import { cypherView } from "./cypher.js";
import { knowledgeView } from "./knowledge.js";
import { reviewView } from "./review.js";
import { start } from "./router.js";
import { sceneView } from "./scene/view.js";
import { searchView } from "./search.js";
import { acceptUploads } from "./uploads.js";

start({ search: searchView, scene: sceneView, review: reviewView, knowledge: knowledgeView, cypher: cypherView });
acceptUploads();

const store = await get("store");
const name = store.engine === "embedded" ? store.location.split(/[\\/]/).pop() : store.location;
Object.assign(document.querySelector("#store"), { textContent: name, title: store.location });
