import { request } from "./api.js";
import { h } from "./dom.js";
import { complain } from "./notices.js";

/** `path()` gives the route to save. */
export function downloadButton(text, path, download) {
  async function save() {
    const href = URL.createObjectURL(await (await request(path())).blob());
    h("a", { href, download }).click();
    setTimeout(() => URL.revokeObjectURL(href), 10_000);
  }
  return h("button", { type: "button", onclick: () => save().catch((error) => complain("The export failed", error)) }, text);
}
