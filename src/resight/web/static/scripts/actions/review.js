// Reviews: the stored searches, each for one person.

import { ApiError, deleteResource, getResource, postForm, postJson } from "../core/api.js";
import { buildFilterForm, getFilterError, parseFilterForm } from "../core/filters.js";
import { focusFirstCard } from "../core/focus.js";
import { TIME_ZONE } from "../core/format.js";
import { catchErrors, showNotification } from "../core/notifications.js";
import { navigateTo } from "../core/router.js";
import { setState, state } from "../core/store.js";
import { closeAllDialogs } from "../dialogs/dialog.js";
import { loadReviews } from "./gallery.js";

export const MAX_HIT_COUNT = 1000;
const DOWNLOAD_URL_LIFETIME_MS = 60_000;

/** @type {Promise<unknown>} */
let lastRequest = Promise.resolve();

/**
 * Run `task` after the earlier ones, so that the page ends on the server's last revision.
 * @template Result
 * @param {() => Promise<Result>} task
 */
export function enqueueRequest(task) {
  setState({ pendingReviewRequests: state.pendingReviewRequests + 1 });
  const request = lastRequest
    .then(task)
    .finally(() => setState({ pendingReviewRequests: state.pendingReviewRequests - 1 }));
  lastRequest = request.catch(() => {});
  return request;
}

/** @param {Review} review */
function storeReview(review) {
  // Keep the form while its filters are unchanged, because the user may be typing in it.
  const [previous, next] = [state.review, review].map((item) =>
    JSON.stringify(item && [item.id, buildFilterForm(item.filters)]),
  );
  const isFormCurrent = previous === next || document.activeElement?.closest(".filters");
  setState({ review, ...(!isFormCurrent && { reviewFilters: buildFilterForm(review.filters) }) });
}

/** @param {Review} review */
export function showReview(review) {
  storeReview(review);
  if (state.route.parameter !== review.id) navigateTo("search", review.id);
}

/** @param {string} reviewId */
export function loadReview(reviewId) {
  if (state.review?.id !== reviewId) setState({ review: null });
  const { photo } = state;
  const box = photo?.reviewBoxes[reviewId];
  if (!photo || box === undefined) setState({ photo: null });
  else if (box !== photo.box) setState({ photo: { ...photo, box, mask: null } });
  return enqueueRequest(async () => {
    try {
      const review = await getResource(`reviews/${encodeURIComponent(reviewId)}`);
      if (state.route.parameter === reviewId) storeReview(review);
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 404)) throw error;
      setState({ review: null, photo: null });
      if (state.route.parameter === reviewId) navigateTo("search");
      showNotification("That review no longer exists.");
    }
  });
}

/** Start a review of `subject`: entries, a name, or a box in a source. */
export const startReview = catchErrors(async (/** @type {Fields} */ subject) => {
  const review = await enqueueRequest(() => postForm("reviews", subject));
  closeAllDialogs();
  setState({ photo: null });
  showReview(review);
  focusFirstCard();
});

/**
 * @param {"marks" | "filters" | "undo"} action
 * @param {Fields} [fields]
 */
export async function updateReview(action, fields) {
  const reviewId = state.review?.id;
  if (!reviewId) return;
  await enqueueRequest(async () => {
    const review = await postJson(`reviews/${reviewId}/${action}`, fields);
    if (state.review?.id === reviewId) storeReview(review);
  });
}

export const markHit = catchErrors((/** @type {Entry} */ hit, /** @type {Mark | null} */ mark) =>
  updateReview("marks", { ids: hit.ids, mark }),
);

export const undoReviewStep = catchErrors(() => state.review?.can_undo && updateReview("undo"));

export const rerunSearch = catchErrors(() => updateReview("filters"));

export const loadMoreHits = catchErrors((/** @type {Review} */ review) =>
  updateReview("filters", { top: Math.min(2 * review.filters.top, MAX_HIT_COUNT) }),
);

export const applyReviewFilters = catchErrors((/** @type {FilterForm} */ reviewFilters) => {
  setState({ reviewFilters });
  if (!getFilterError(reviewFilters))
    return updateReview("filters", { ...parseFilterForm(reviewFilters) });
});

export const deleteReview = catchErrors(async (/** @type {string} */ reviewId) => {
  await deleteResource(`reviews/${reviewId}`);
  if (state.review?.id === reviewId) setState({ review: null, photo: null });
  await loadReviews();
});

/** Download the displayed revision of the review. */
export const exportReview = catchErrors(async (/** @type {"html" | "csv"} */ format) => {
  const file = await enqueueRequest(() =>
    getResource(`reviews/${state.review?.id}/export`, {
      format,
      revision: state.review?.revision,
      time_zone: TIME_ZONE,
      verdict: state.showsNonMatches || state.review?.found === null ? null : ["match", "possible"],
      clips: true,
    }),
  );
  const href = URL.createObjectURL(file);
  Object.assign(document.createElement("a"), {
    href,
    download: `resight-review.${format}`,
  }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_URL_LIFETIME_MS);
});
