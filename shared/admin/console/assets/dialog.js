// The one modal dialog, and the notice that follows an action.
import { formatError } from "./api.js";
import { getElement, updateChildren, getTypedElement } from "./dom.js";

const dialog = getTypedElement("dialog", HTMLDialogElement);
const button = getTypedElement("dialog-act", HTMLButtonElement);
const [body, failure, notice] = [getElement("dialog-body"), getElement("dialog-error"), getElement("notice")];
let noticeTimer = 0;

/** @param {string} text */
export function showNotice(text, severity = "") {
  updateChildren(notice, text);
  notice.className = severity;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => updateChildren(notice), severity ? 12_000 : 5_000);
}

/** Returns an event handler that runs action and shows any error as a notice.
 * @param {() => Promise<unknown>} action */
export const withErrorNotice = (action) => () => action().catch((error) => showNotice(formatError(error), "bad"));

/** Opens the dialog. It closes when action resolves with a notice, and shows the error if action rejects.
 * @param {string} title @param {Content[]} content @param {string} buttonLabel @param {() => Promise<string>} action */
export function openDialog(title, content, buttonLabel, action) {
  updateChildren(getElement("dialog-title"), title);
  updateChildren(button, buttonLabel);
  body.replaceChildren();
  updateChildren(body, ...content);
  failure.hidden = true;
  button.disabled = false;
  const form = getElement("dialog-form");
  /** @param {Event} event */
  const submit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    // The dialog may be closed or reused before action settles.
    const isStillOpen = () => dialog.open && form.onsubmit === submit;
    try {
      showNotice(await action());
      if (isStillOpen()) dialog.close();
    } catch (error) {
      if (!isStillOpen()) return showNotice(formatError(error), "bad");
      updateChildren(failure, formatError(error));
      failure.hidden = button.disabled = false;
    }
  };
  form.onsubmit = submit;
  dialog.showModal();
}

getElement("dialog-close").onclick = () => dialog.close();
