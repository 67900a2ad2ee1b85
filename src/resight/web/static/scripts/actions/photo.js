// The query image, and the selection of a person in it.

import { ApiError, createSignalFactory, postForm } from "../core/api.js";
import { containsPoint, isSamePerson } from "../core/boxes.js";
import { focusFirstCard } from "../core/focus.js";
import { catchErrors } from "../core/notifications.js";
import { navigateTo } from "../core/router.js";
import { setState, state } from "../core/store.js";
import { enqueueRequest, showReview } from "./review.js";

const SELECT_HINT = "Click the person, or drag a box round them.";
const REFINE_HINT = "If something hides the person, drag a box round the visible part.";

const renewPreviewSignal = createSignalFactory();
const renewSegmentSignal = createSignalFactory();

/**
 * Apply `changes`, unless another image has replaced `photo`.
 * @param {Photo} photo
 * @param {Partial<Photo>} changes
 */
function updatePhoto(photo, changes) {
  if (state.photo?.file === photo.file) setState({ photo: { ...state.photo, ...changes } });
}

export const loadPhoto = catchErrors(async (/** @type {File} */ sourceFile) => {
  const maxBytes = state.overview?.largest_upload ?? Infinity;
  if (sourceFile.size > maxBytes) {
    throw new Error(`${sourceFile.name} exceeds the upload limit of ${maxBytes >> 20} MB.`);
  }
  const signal = renewPreviewSignal();
  // Copy the bytes: a browser cannot upload a File again once it is moved or modified on disk.
  const file = new File([await sourceFile.arrayBuffer()], sourceFile.name);
  const [{ width, height, picture, is_scene }, { boxes_xyxy }] = await enqueueRequest(() =>
    Promise.all([
      postForm("preview", { image: file }, signal),
      // Without a detector, the user can still drag a box.
      postForm("detect", { image: file }, signal).catch(() => ({ boxes_xyxy: [] })),
    ]),
  );
  const photo = {
    file,
    width,
    height,
    picture,
    isScene: is_scene,
    detections: boxes_xyxy,
    box: null,
    reviewBoxes: {},
    mask: null,
    hint: SELECT_HINT,
  };
  navigateTo("search");
  setState({ photo, review: null });
  if (!is_scene) await selectBox(null);
});

/**
 * Search for the person in `box`, or in the whole image if it is null. A box on a person who
 * already has a review continues that review; any other box starts a new one.
 */
export const selectBox = catchErrors(async (/** @type {Box | null} */ box) => {
  const { photo } = state;
  if (!photo) return;
  const isSuggestedBox = box === photo.mask?.suggestedBox;
  updatePhoto(photo, { box, hint: REFINE_HINT, mask: null });
  const segmentSignal = renewSegmentSignal();
  const fields = { image: photo.file, box_xyxy: box?.join(",") };
  await enqueueRequest(async () => {
    if (state.photo?.file !== photo.file) return;
    const { reviewBoxes } = state.photo;
    // The current review comes first, in case the box fits several.
    const reviewId = [state.route.parameter, ...Object.keys(reviewBoxes)].find(
      (id) => id in reviewBoxes && isSamePerson(reviewBoxes[id], box, photo.detections),
    );
    const subject = { ...fields, detect: false };
    const { camera, after, before } = state.review?.filters ?? {};
    const review = await (reviewId
      ? postForm(`reviews/${reviewId}/query`, subject)
      : postForm("reviews", { ...subject, camera, after, before }));
    if (state.photo?.file !== photo.file) return;
    updatePhoto(photo, { box, reviewBoxes: { ...reviewBoxes, [review.id]: box } });
    if (state.route.view !== "search") return;
    showReview(review);
    if (!reviewId && !document.activeElement?.matches(".stage:focus-visible")) focusFirstCard();
  });
  if (isSuggestedBox) return;
  const { mask, box_xyxy: suggestedBox } = await postForm("segment", fields, segmentSignal);
  const maskBox = box ?? [0, 0, photo.width, photo.height];
  if (suggestedBox) updatePhoto(photo, { mask: { picture: mask, box: maskBox, suggestedBox } });
});

/** Run the detector at `point`, and select the person there, or else the suggested box. */
export const selectPersonAt = catchErrors(async (/** @type {Point} */ point) => {
  const { photo } = state;
  if (!photo) return;
  const [x, y] = point;
  updatePhoto(photo, { hint: "Looking for a person there…" });
  const response = await postForm("detect", { image: photo.file, x, y }).catch((error) => {
    if (error instanceof ApiError) updatePhoto(photo, { hint: SELECT_HINT });
    throw error;
  });
  if (state.photo?.file !== photo.file) return;
  const suggestedBox = photo.mask?.suggestedBox;
  const box =
    response.selected_xyxy ?? (suggestedBox && containsPoint(suggestedBox, point) && suggestedBox);
  if (box) await selectBox(box);
  else updatePhoto(photo, { hint: "Nobody was found there. Drag a box round the person." });
});
