// The HTTP API client. An error response is thrown as an ApiError with the server's `detail`.

const CONNECTION_ERROR = "Cannot connect to the server. Check that resight serve is running.";

export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no response.
   * @param {string} [detail]
   */
  constructor(status, detail) {
    super(
      detail ?? (status ? `The server returned HTTP ${status}. See its log.` : CONNECTION_ERROR),
    );
    this.status = status;
  }
}

/**
 * Return [name, value] pairs. An array repeats its name, and null omits it.
 * @param {Fields} fields
 * @returns {[string, any][]}
 */
const flattenFields = (fields) =>
  Object.entries(fields).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => /** @type {[string, any]} */ ([name, value])),
  );

/** @param {Fields} fields */
function buildFormData(fields) {
  const body = new FormData();
  for (const [name, value] of flattenFields(fields)) body.append(name, value);
  return body;
}

/**
 * @param {string} route
 * @param {Fields} [parameters]
 */
export function buildUrl(route, parameters = {}) {
  const query = String(new URLSearchParams(flattenFields(parameters)));
  return `/api/${route}${query && `?${query}`}`;
}

/** @param {number} entryId */
export const getThumbnailUrl = (entryId) => buildUrl(`entries/${entryId}/thumbnail`);

/**
 * @param {string} url
 * @param {RequestInit} options
 * @returns {Promise<any>} The parsed JSON, or a Blob for any other content type.
 */
export async function sendRequest(url, options) {
  const response = await fetch(url, options).catch((error) => {
    throw error.name === "AbortError" ? error : new ApiError(0);
  });
  if (response.status === 401) location.reload();
  if (!response.ok) {
    const { detail } = await response.json().catch(() => ({}));
    throw new ApiError(response.status, detail);
  }
  if (response.status === 204) return null;
  const isJson = response.headers.get("Content-Type") === "application/json";
  return isJson ? response.json() : response.blob();
}

/** @type {(route: string, parameters?: Fields, signal?: AbortSignal) => Promise<any>} */
export const getResource = (route, parameters, signal) =>
  sendRequest(buildUrl(route, parameters), { signal });

/** @param {string} route */
export const deleteResource = (route) => sendRequest(buildUrl(route), { method: "DELETE" });

/** @type {(route: string, fields?: Fields) => Promise<any>} */
export const postJson = (route, fields = {}) =>
  sendRequest(buildUrl(route), {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(fields),
  });

/** @type {(route: string, fields: Fields, signal?: AbortSignal) => Promise<any>} */
export const postForm = (route, fields, signal) =>
  sendRequest(buildUrl(route), { method: "POST", body: buildFormData(fields), signal });

/**
 * As `postForm`, through XMLHttpRequest, because fetch() does not report upload progress.
 * @param {string} route
 * @param {Fields} fields
 * @param {AbortSignal} signal Ignored once the body is sent, since the server then processes it.
 * @param {(fraction: number) => void} onProgress
 * @returns {Promise<any>}
 */
export function uploadForm(route, fields, signal, onProgress) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const request = new XMLHttpRequest();
    const abortRequest = () => request.abort();
    signal.addEventListener("abort", abortRequest);
    request.upload.onload = () => signal.removeEventListener("abort", abortRequest);
    request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    request.onabort = () => reject(signal.reason);
    request.onerror = () => reject(new ApiError(0));
    request.onload = () => {
      if (request.status < 300) resolve(request.response);
      else reject(new ApiError(request.status, request.response?.detail));
    };
    request.open("POST", buildUrl(route));
    request.responseType = "json";
    request.send(buildFormData(fields));
  });
}

/** Return a function that aborts the AbortSignal it returned last, and returns a new one. */
export function createSignalFactory() {
  let controller = new AbortController();
  return () => {
    controller.abort();
    controller = new AbortController();
    return controller.signal;
  };
}
