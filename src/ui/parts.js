// What the views share. Text only ever enters the page as text nodes.

export const project = /** @type {HTMLSelectElement} */ (document.getElementById("project"));
const toast = /** @type {HTMLElement} */ (document.getElementById("toast"));
let toastTimer = 0;

/**
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {unknown} [given]
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answers[Name]>}
 */
export async function call(name, given, signal) {
  const body = JSON.stringify({ name, arguments: given, project: project.value });
  const response = await fetch("call", { method: "POST", body, signal });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, unknown>} properties a string is the class
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), typeof properties === "string" ? { className: properties } : properties);
  element.append(...children.filter((child) => child !== false && child !== null));
  return element;
}

/** @type {(label: string, onclick: () => unknown, className?: string) => HTMLButtonElement} */
export const button = (label, onclick, className = "") => make("button", { type: "button", onclick, className }, label);

/** @type {(title: string, ...children: Child[]) => HTMLElement} */
export const card = (title, ...children) => make("section", "card", make("h2", "", title), ...children);

/** @type {(label: string, options: string[][]) => HTMLSelectElement} */
export const choice = (label, options) => make("select", { ariaLabel: label }, ...options.map(([value, text]) => new Option(text ?? value, value)));

/** @type {(headings: string[], rows: Child[][]) => HTMLTableElement} */
export const table = (headings, rows) =>
  make("table", "", make("tr", "", ...headings.map((heading) => make("th", "", heading))),
    ...rows.map((row) => make("tr", "", ...row.map((cell) => make("td", "", cell)))));

/** @type {(time: string) => string} */
export const when = (time) => new Date(time).toLocaleString("sv", { dateStyle: "short", timeStyle: "short" });

/** @type {(text: string, action?: HTMLElement) => void} */
export function tell(text, action) {
  toast.replaceChildren(text, ...(action ? [action] : []));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), 8000);
}

/** @type {(memory: Memory, tag?: "div" | "button") => HTMLElement} */
export function memoryRow(memory, tag = "div") {
  const marks = [
    memory.state !== "active" && memory.state,
    memory.pinned && "pinned",
    memory.scope !== "project" && { user: "everywhere", team: "team" }[memory.scope],
    memory.author && `by ${memory.author}`,
    memory.tier === "temporary" && "temporary",
    ...memory.paths,
  ];
  return make(tag, memory.state === "active" ? "memory" : "memory retired",
    make("span", "text", memory.text),
    make("span", "meta", make("span", `kind ${memory.kind}`, memory.kind), make("span", "", when(memory.created_at).slice(0, 10)),
      ...marks.map((mark) => (mark ? make("span", "mark", mark) : null))));
}

/**
 * Runs once typing has paused, and aborts the run before it.
 * @type {(field: HTMLElement, run: (signal: AbortSignal) => unknown) => void}
 */
export function onTyping(field, run) {
  let [timer, running] = [0, new AbortController()];
  field.addEventListener("input", () => {
    clearTimeout(timer);
    running.abort();
    running = new AbortController();
    timer = setTimeout(run, 150, running.signal);
  });
}
