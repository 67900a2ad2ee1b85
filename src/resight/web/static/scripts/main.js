// Entry point: connects the store to the DOM, and starts routing and polling.

import { initFileDrop } from "./actions/drop.js";
import { loadOverview, loadView, resetLists } from "./actions/gallery.js";
import { initUploads, isJobActive, refreshJobs } from "./actions/jobs.js";
import { refreshFrames, refreshLive } from "./actions/live.js";
import { undoReviewStep } from "./actions/review.js";
import { findElement, patchChildren } from "./core/dom.js";
import { moveFocus, saveFocus } from "./core/focus.js";
import { catchErrors } from "./core/notifications.js";
import { parseHash } from "./core/router.js";
import { setState, setStateListener, state } from "./core/store.js";
import { renderApp, VIEWS } from "./views/app.js";

const JOB_POLL_INTERVAL_MS = 400;
const LIVE_POLL_INTERVAL_MS = 1000;
const FRAME_POLL_INTERVAL_MS = 200;

const appRoot = /** @type {HTMLElement} */ (findElement("#app"));
const dialogRoot = /** @type {HTMLElement} */ (findElement("#dialogs"));

/** @param {Set<string>} changedKeys */
function renderPage(changedKeys) {
  patchChildren(
    dialogRoot,
    state.dialogs.map((dialog) => dialog.render(dialog)),
  );
  // The player changes `dialogs` on every frame.
  if (changedKeys.size === 1 && changedKeys.has("dialogs")) return;
  const restoreFocus = saveFocus();
  patchChildren(appRoot, renderApp());
  restoreFocus();
}

const handleRouteChange = catchErrors(async () => {
  const { view, parameter } = parseHash();
  const route = Object.hasOwn(VIEWS, view)
    ? { view, parameter }
    : { view: "search", parameter: "" };
  const isNewView = route.view !== state.route.view;
  if (route.view === "search" && !route.parameter) setState({ review: null, photo: null });
  resetLists();
  setState({ route, activeCardId: "" });
  document.title = `${VIEWS[route.view].title} · resight`;
  if (isNewView) {
    scrollTo(0, 0);
    moveFocus(findElement("main"));
  }
  await loadView();
});

/**
 * Call `refresh` repeatedly while `isNeeded()`. A failed call is retried at the next interval.
 * @param {() => Promise<void>} refresh
 * @param {number} intervalMs
 * @param {() => boolean} isNeeded
 */
async function startPolling(refresh, intervalMs, isNeeded) {
  while (true) {
    await new Promise((resolve) => setTimeout(resolve, intervalMs));
    if (isNeeded()) await refresh().catch(console.warn);
  }
}

const isLiveVisible = () => state.route.view === "live" && !document.hidden;

setStateListener(renderPage);
addEventListener("hashchange", handleRouteChange);
document.addEventListener("keydown", (event) => {
  const isUndoKey = (event.ctrlKey || event.metaKey) && !event.shiftKey && event.key === "z";
  const isEditing =
    state.dialogs.length || document.activeElement?.matches("input:not([type=checkbox])");
  if (isUndoKey && !isEditing && state.route.view === "search") undoReviewStep();
});
initFileDrop();
initUploads();
handleRouteChange();
catchErrors(() => Promise.all([loadOverview(), refreshJobs(), refreshLive()]))();
startPolling(refreshJobs, JOB_POLL_INTERVAL_MS, () => state.jobs.some(isJobActive));
startPolling(refreshLive, LIVE_POLL_INTERVAL_MS, () => isLiveVisible() || state.watches.length > 0);
startPolling(refreshFrames, FRAME_POLL_INTERVAL_MS, isLiveVisible);
