// Routes have the form #/VIEW or #/VIEW/PARAMETER.

/** @type {(view: string, parameter?: string) => string} */
export const buildHash = (view, parameter = "") =>
  `#/${view}${parameter && `/${encodeURIComponent(parameter)}`}`;

export function parseHash() {
  const [, view = "", parameter = ""] = location.hash.split("/");
  try {
    return { view, parameter: decodeURIComponent(parameter) };
  } catch {
    return { view, parameter: "" };
  }
}

/**
 * Go to a route. Unlike an assignment to `location.hash`, this notifies the page synchronously.
 * @param {string} view
 * @param {string} [parameter]
 */
export function navigateTo(view, parameter) {
  const hash = buildHash(view, parameter);
  if (hash !== location.hash) history.pushState(null, "", hash);
  dispatchEvent(new Event("hashchange"));
}
