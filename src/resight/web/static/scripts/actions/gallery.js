// Loads the data of the current view.

import { ApiError, createSignalFactory, getResource, sendRequest } from "../core/api.js";
import { getFilterError, parseFilterForm } from "../core/filters.js";
import { catchErrors, getErrorMessage } from "../core/notifications.js";
import { setState, state } from "../core/store.js";
import { refreshLive } from "./live.js";
import { loadReview } from "./review.js";

export const GROUP_PAGE_SIZE = 120;

const signalFactories = {
  entries: createSignalFactory(),
  sources: createSignalFactory(),
  people: createSignalFactory(),
  groups: createSignalFactory(),
};

/**
 * Load the first page of a list into the state, or append the page at `cursor`.
 * @param {"entries" | "sources" | "people"} name The route, response field and state key.
 * @param {Fields} parameters
 * @param {string} [cursor]
 */
async function loadPage(name, parameters, cursor) {
  const response = await getResource(name, { ...parameters, cursor }, signalFactories[name]());
  const items = [...(cursor ? (state[name]?.items ?? []) : []), ...response[name]];
  setState({ [name]: { items, nextCursor: response.next_cursor } });
}

/** @param {string} [cursor] */
export async function loadEntries(cursor) {
  const { view, parameter } = state.route;
  if (view === "people") await loadPage("entries", { person: parameter }, cursor);
  else if (!getFilterError(state.filters)) {
    await loadPage("entries", { ...parseFilterForm(state.filters) }, cursor);
  }
}

/** @param {string} [cursor] */
export function loadSources(cursor) {
  const parameters =
    state.route.view === "search"
      ? { kind: "video", limit: 6 }
      : { kind: state.sourceKind || null };
  return loadPage("sources", parameters, cursor);
}

/** @param {string} [cursor] */
export const loadPeople = (cursor) =>
  loadPage("people", { q: state.peopleQuery.trim() || null }, cursor);

async function loadGroups() {
  if (getFilterError(state.filters)) return;
  const signal = signalFactories.groups();
  try {
    const groups = await getResource("groups", { ...parseFilterForm(state.filters) }, signal);
    setState({ groups, groupsError: "", selectedGroupIds: [] });
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    setState({ groups: null, groupsError: getErrorMessage(error) });
  }
}

export const loadOverview = async () => setState({ overview: await getResource("overview") });
export const loadReviews = async () =>
  setState({ reviews: (await getResource("reviews")).reviews });

/** Discard the previous view's lists and its pending requests. */
export function resetLists() {
  for (const renewSignal of Object.values(signalFactories)) renewSignal();
  const lists = { entries: null, sources: null, groups: null, groupsError: "" };
  setState({ ...lists, visibleGroupCount: GROUP_PAGE_SIZE });
}

export function loadView() {
  const { view, parameter } = state.route;
  if (view === "browse") return loadEntries();
  if (view === "groups") return loadGroups();
  if (view === "sources") return loadSources();
  if (view === "people") return Promise.all([loadPeople(), parameter && loadEntries()]);
  if (view === "live") return Promise.all([refreshLive(), loadReviews()]);
  return parameter ? loadReview(parameter) : Promise.all([loadReviews(), loadSources()]);
}

/** Reload what is shown, after the gallery was modified. */
export const refreshGallery = () => Promise.all([loadOverview(), loadView()]);

export const applyFilters = catchErrors((/** @type {FilterForm} */ filters) => {
  setState({ filters });
  return loadView();
});

export const signOut = catchErrors(async () => {
  await sendRequest("/session", { method: "DELETE" });
  location.replace("/");
});
