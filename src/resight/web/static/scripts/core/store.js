// The page's state. Actions change it through `setState`, and views are functions of it.

import { EMPTY_FILTER_FORM } from "./filters.js";

/** @type {Readonly<State>} */
export const state = {
  route: { view: "search", parameter: "" },
  overview: null,
  notification: null,
  dialogs: [],
  activeCardId: "",
  draftBox: null,
  isTouchDrawing: false,

  photo: null,
  review: null,
  reviewFilters: EMPTY_FILTER_FORM,
  reviews: [],
  pendingReviewRequests: 0,
  showsNonMatches: true,

  filters: EMPTY_FILTER_FORM,
  entries: null,
  sources: null,
  sourceKind: "",
  people: null,
  peopleQuery: "",
  groups: null,
  groupsError: "",
  visibleGroupCount: 0,
  selectedGroupIds: [],

  jobs: [],
  bannerJobId: null,
  upload: null,
  uploadWarning: "",

  streams: [],
  frames: {},
  watches: [],
  alerts: [],
  lastSeenAlertId: 0,
};

/** @type {Set<string>} */
let changedKeys = new Set();
/** @type {(changedKeys: Set<string>) => void} */
let onChange = () => {};

/** @param {typeof onChange} listener Called once per microtask in which the state changed. */
export function setStateListener(listener) {
  onChange = listener;
}

/** @param {Partial<State>} changes */
export function setState(changes) {
  Object.assign(state, changes);
  if (!changedKeys.size) {
    queueMicrotask(() => {
      const keys = changedKeys;
      changedKeys = new Set();
      onChange(keys);
    });
  }
  for (const key of Object.keys(changes)) changedKeys.add(key);
}
