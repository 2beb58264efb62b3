// Draws the events that are embedded in a report.
import { CallModel } from "./call-model.js";
import { CallView } from "./call-view.js";

const { audio } = JSON.parse(document.getElementById("about").textContent);
const reported = new Map();
for (const event of JSON.parse(document.getElementById("events").textContent)) {
  if (!reported.has(event.call)) reported.set(event.call, new CallModel(event.call, Infinity));
  reported.get(event.call).apply(event);
}
for (const call of reported.values()) {
  const view = new CallView(call, { audio: () => Object.hasOwn(audio, call.id) && audio[call.id] });
  document.querySelector("main").append(view.element);
  view.draw();
}
