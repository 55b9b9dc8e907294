// Chooses the view, the project and the theme.

import { events, health, prompt } from "./activity.js";
import { memories, review } from "./memories.js";
import { call, make, project, tell } from "./parts.js";

/** @type {Record<string, View>} */
const VIEWS = { "#memories": memories, "#review": review, "#prompt": prompt, "#events": events, "#health": health };
let leaving = new AbortController();

function show() {
  const name = Object.hasOwn(VIEWS, location.hash) ? location.hash : "#memories";
  document.querySelectorAll("a").forEach((link) => (link.ariaCurrent = String(link.hash === name)));
  leaving.abort();
  leaving = new AbortController();
  const page = make("div", "");
  document.getElementById("view")?.replaceChildren(page);
  VIEWS[name](page, leaving.signal);
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  if (event.reason.name !== "AbortError") tell(event.reason instanceof TypeError ? "retold ui is no longer running." : event.reason.message);
});
addEventListener("keydown", (event) => {
  if (event.key === "/" && !(event.target instanceof HTMLInputElement || event.target instanceof HTMLTextAreaElement)) {
    event.preventDefault();
    document.getElementById("search")?.focus();
  }
});
document.getElementById("theme")?.addEventListener("click", () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
});
addEventListener("hashchange", show);
project.addEventListener("change", show);

const [{ project: here }, known] = await Promise.all([call("status"), call("projects")]);
const others = known.filter((other) => other.id !== here.id && other.places.length);
project.append(...[here, ...others].map(({ id, name }) => new Option(name, id)));
show();
