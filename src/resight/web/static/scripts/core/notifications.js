// The notification at the bottom of the page, and error handling for actions.

import { setState, state } from "./store.js";

const TIMEOUT_MS = 5000;
const ERROR_TIMEOUT_MS = 12000;

let notificationCount = 0;

/** @type {(text: string, isError?: boolean) => void} */
export function showNotification(text, isError = false) {
  const id = ++notificationCount;
  setState({ notification: { id, text, isError } });
  setTimeout(
    () => state.notification?.id === id && setState({ notification: null }),
    isError ? ERROR_TIMEOUT_MS : TIMEOUT_MS,
  );
}

/**
 * Return the message of a caught `error`, or an empty string for an aborted request.
 * @param {unknown} error
 */
export function getErrorMessage(error) {
  const { name, message } = /** @type {Error} */ (error);
  return name === "AbortError" ? "" : message;
}

/**
 * Wrap a user's action so that it clears the previous error and shows its own.
 * @template {unknown[]} Arguments
 * @param {(...args: Arguments) => unknown} action
 * @returns {(...args: Arguments) => Promise<void>}
 */
export function catchErrors(action) {
  return async (...args) => {
    if (state.notification?.isError) setState({ notification: null });
    try {
      await action(...args);
    } catch (error) {
      if (getErrorMessage(error)) showNotification(getErrorMessage(error), true);
    }
  };
}
