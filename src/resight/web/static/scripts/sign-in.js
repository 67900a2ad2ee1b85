// Exchanges the access token for a session cookie.

import { findElement } from "./core/dom.js";

const tokenInput = /** @type {HTMLInputElement} */ (findElement("#token"));
const errorMessage = /** @type {HTMLElement} */ (findElement("#error-message"));
const REJECTED_MESSAGE = "The server did not accept that token.";

/** Return the error message, or null after a successful sign-in. */
async function requestSession() {
  const token = tokenInput.value.trim();
  if (/[^ -~]/.test(token)) return REJECTED_MESSAGE; // fetch() throws on such a header value.
  const options = { method: "POST", headers: { Authorization: `Bearer ${token}` } };
  const response = await fetch("/session", options).catch(() => null);
  if (!response) return "Cannot connect to the server. Check that resight serve is running.";
  if (response.ok) return null;
  return response.status === 401
    ? REJECTED_MESSAGE
    : `The server returned HTTP ${response.status}.`;
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  errorMessage.textContent = "";
  errorMessage.textContent = await requestSession();
  if (!errorMessage.textContent) location.reload();
});
