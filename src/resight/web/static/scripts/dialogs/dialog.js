// Modal dialogs. The open ones are in `state.dialogs`, each with its own data.

import { renderButton } from "../components/controls.js";
import { findElement, h } from "../core/dom.js";
import { getErrorMessage } from "../core/notifications.js";
import { setState, state } from "../core/store.js";

let dialogCount = 0;

/** @type {<Data>(render: (dialog: Dialog<Data>) => VNode, data: Data) => Dialog<Data>} */
export function openDialog(render, data) {
  const controller = new AbortController();
  const dialog = { id: ++dialogCount, render, data, error: "", isPending: false, controller };
  setState({ dialogs: [...state.dialogs, dialog] });
  return dialog;
}

/** @type {<Data>(dialog: Dialog<Data>, changes: Partial<Data>) => void} */
export function updateDialog(dialog, changes) {
  dialog.data = { ...dialog.data, ...changes };
  setState({ dialogs: state.dialogs });
}

/** @param {Dialog} dialog */
export function closeDialog(dialog) {
  // close() returns the focus to the element that opened the dialog; removal alone does not.
  /** @type {HTMLDialogElement | null} */ (findElement(`#dialog-${dialog.id}`))?.close();
  dialog.controller.abort();
  setState({ dialogs: state.dialogs.filter((other) => other !== dialog) });
}

export const closeAllDialogs = () => state.dialogs.toReversed().forEach(closeDialog);

/**
 * Run `action` unless one is pending, and show its error in the dialog, which keeps its input.
 * @param {Dialog} dialog
 * @param {() => Promise<unknown>} action
 */
export async function runDialogAction(dialog, action) {
  if (dialog.isPending) return;
  Object.assign(dialog, { isPending: true, error: "" });
  updateDialog(dialog, {});
  try {
    await action();
  } catch (error) {
    dialog.error = getErrorMessage(error);
  }
  dialog.isPending = false;
  updateDialog(dialog, {});
}

/**
 * @param {Dialog} dialog
 * @param {object} options
 * @param {string} options.title
 * @param {Child} options.footer
 * @param {boolean} [options.isLarge]
 * @param {(form: HTMLFormElement) => Promise<unknown>} [options.onSubmit]
 * @param {Child[]} children
 */
export function renderDialog(dialog, { title, footer, isLarge, onSubmit }, ...children) {
  const id = `dialog-${dialog.id}`;
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const form = /** @type {HTMLFormElement} */ (event.target);
    if (onSubmit) runDialogAction(dialog, () => onSubmit(form));
  };
  return h(
    "dialog",
    {
      id,
      key: id,
      class: isLarge && "large",
      "aria-labelledby": `${id}-title`,
      onMount: (element) => element.isConnected && element.showModal(),
      onclose: () => closeDialog(dialog),
    },
    h(
      "form.stack",
      { onsubmit, "aria-busy": dialog.isPending },
      h(
        "header",
        {},
        h("h2.user-text", { id: `${id}-title` }, title),
        renderButton("Close", () => closeDialog(dialog), { class: "small" }),
      ),
      children,
      h(
        "footer",
        {},
        h("p.dialog-error.text-error.user-text", { role: "alert" }, dialog.error),
        footer,
      ),
    ),
  );
}

/**
 * Ask for confirmation, then run `action`.
 * @param {{ title: string, description: string, label: string }} text
 * @param {() => Promise<unknown>} action
 */
export function openConfirmation({ title, description, label }, action) {
  openDialog((dialog) => {
    const onSubmit = () => action().then(() => closeDialog(dialog));
    const footer = h("button.primary.danger", {}, label);
    return renderDialog(dialog, { title, footer, onSubmit }, h("p.user-text", {}, description));
  }, {});
}
