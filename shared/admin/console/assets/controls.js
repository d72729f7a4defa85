// Pause, resume and replay.
import * as api from "./api.js";
import { openDialog, showNotice, withErrorNotice } from "./dialog.js";
import { getElement, updateChildren, createElement } from "./dom.js";
import { getServerTime, formatQuantity } from "./format.js";

/** @param {Subscription} s @param {() => Promise<void>} refresh */
export function showControls(s, refresh) {
  /** @param {"pause" | "resume"} verb @param {string} notice */
  const createCommandHandler = (verb, notice) => withErrorNotice(async () => {
    await api.sendCommand(s, verb);
    showNotice(notice);
    await refresh();
  });
  const [pause, removeEnd] = [getElement("pause"), getElement("remove-end")];
  updateChildren(pause, s.paused ? "Resume" : "Pause");
  pause.className = s.paused ? "primary" : "";
  pause.onclick = s.paused ? createCommandHandler("resume", `Resumed ${s.name}.`) : createCommandHandler("pause", `Paused ${s.name}.`);
  removeEnd.hidden = s.paused || !(s.end || s.state === "blocked");
  removeEnd.onclick = createCommandHandler("resume", `${s.name} continues.`);
  getElement("replay").onclick = () => openReplayDialog(s, refresh);
}

/** Returns a time input and a text input for any other position. The text takes precedence.
 * @param {string} name @param {string} hint @param {Date} [preset] */
function createPositionInput(name, hint, preset) {
  const local = preset && new Date(preset.getTime() - preset.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
  const time = createElement("input", { type: "datetime-local", step: 1, value: local ?? "", "aria-label": `${name} time` });
  const positionText = createElement("input", { placeholder: hint, "aria-label": `${name} position` });
  positionText.oninput = () => (time.disabled = positionText.value.trim() !== "");
  return {
    element: createElement("fieldset", { class: "tools" }, createElement("legend", {}, name), time, "or", positionText),
    read: () => positionText.value.trim() || (time.value && new Date(time.value).toISOString()),
  };
}

/** @param {Subscription} s @param {() => Promise<void>} refresh */
function openReplayDialog(s, refresh) {
  const from = createPositionInput("From", "earliest, a sequence, or partition:offset,…", new Date(getServerTime() - 3_600_000));
  const to = createPositionInput("To", "leave both empty to continue with new events");
  openDialog(`Replay to ${s.name}`, [
    createElement("p", {}, "Stored events are delivered again, to this subscriber only. Undelivered events from before the start are skipped. With an end, delivery stops there until you remove it."),
    from.element, to.element,
  ], "Replay", async () => {
    if (!from.read()) throw new Error("Give a time or a position to start from.");
    const changed = await api.sendCommand(s, "replay", { from: from.read(), to: to.read() });
    await refresh();
    return `Replaying ${formatQuantity(changed.replay?.events ?? 0, "stored event")}.`;
  });
}
