// The Search view: the start screen, or the query beside its review.

import { handleFiles } from "../actions/drop.js";
import { selectBox, selectPersonAt } from "../actions/photo.js";
import { applyReviewFilters, deleteReview } from "../actions/review.js";
import {
  renderButton,
  renderEmptyState,
  renderFileButton,
  renderLine,
  renderViewHeader,
} from "../components/controls.js";
import { renderFilterForm } from "../components/filter-form.js";
import { getBoxStyle, renderBox, renderDrawToggle, renderStage } from "../components/stage.js";
import { buildUrl } from "../core/api.js";
import { h } from "../core/dom.js";
import { formatDateTime, joinDetails } from "../core/format.js";
import { buildHash, navigateTo } from "../core/router.js";
import { state } from "../core/store.js";
import { openConfirmation } from "../dialogs/dialog.js";
import { renderEmptyGallery } from "./browse.js";
import { renderReview } from "./review.js";
import { renderSourceRow } from "./sources.js";

const MAX_QUERY_THUMBNAILS = 6;

export function renderSearchView() {
  const { photo, review, route } = state;
  if (!photo && !review)
    return route.parameter ? h("p.text-muted", {}, "Loading…") : renderStartScreen();
  const queryPanel = h(
    "section.panel.stack",
    { id: "query" },
    h(
      "div.row.nowrap.justify-between",
      {},
      h("h2.truncate", { title: review?.title }, review?.title ?? photo?.file.name),
      renderButton("New search", () => navigateTo("search"), { class: "small" }),
    ),
    photo ? renderPhoto(photo) : review && renderStoredQuery(review),
  );
  return h(
    "div.sidebar-layout",
    { key: "review", class: photo?.isScene && "wide" },
    h(
      "aside.stack",
      {},
      queryPanel,
      review && renderFilterForm(state.reviewFilters, applyReviewFilters),
    ),
    review
      ? renderReview(review)
      : state.pendingReviewRequests
        ? renderEmptyState("Searching…", "")
        : renderEmptyState("Who are you looking for?", "Select a person in the photo."),
  );
}

/** @param {Photo} photo */
function renderPhoto(photo) {
  const { box, mask, isScene, detections } = photo;
  const content = [
    h("img.frame", { src: photo.picture, alt: "The photo", draggable: "false" }),
    mask && [
      h("img.overlay.mask", { src: mask.picture, alt: "", style: getBoxStyle(mask.box, photo) }),
      renderBox("suggestion", mask.suggestedBox, photo),
    ],
  ];
  return [
    renderStage(photo, content, {
      box,
      detections: isScene || detections.length > 1 ? detections : [],
      onPoint: selectPersonAt,
      onBox: selectBox,
    }),
    h(
      "p.text-muted.text-small",
      { id: "photo-hint", role: "status" },
      state.draftBox ? "Release the pointer, or press Enter, to search." : photo.hint,
    ),
    h(
      "div.row",
      {},
      renderDrawToggle(),
      renderButton("Use suggested box", () => mask && selectBox(mask.suggestedBox), {
        class: "small",
        "aria-disabled": !mask,
      }),
      (box || !state.review) &&
        renderButton("Whole photo", () => selectBox(null), { class: "small" }),
    ),
  ];
}

/** @param {Review} review */
function renderStoredQuery({ id, query }) {
  const images = Array.from(
    { length: Math.min(query.image_count, MAX_QUERY_THUMBNAILS) },
    (_, index) => h("img", { src: buildUrl(`reviews/${id}/image`, { index }), alt: "The query" }),
  );
  return h("div.query-images", {}, images);
}

/** @param {ReviewSummary} review */
function renderReviewRow({ id, title, updated_at, confirmed_count, rejected_count }) {
  const details = joinDetails(
    formatDateTime(updated_at),
    confirmed_count > 0 && `${confirmed_count} confirmed`,
    rejected_count > 0 && `${rejected_count} rejected`,
  );
  const confirmation = {
    title: "Delete this review?",
    description: `The query and the marks of “${title}” are erased. The gallery’s sightings stay.`,
    label: "Delete review",
  };
  return h(
    "li.row.nowrap",
    { key: id },
    h(
      "a.list-link.grow",
      { href: buildHash("search", id) },
      h("img.avatar", { loading: "lazy", src: buildUrl(`reviews/${id}/image`), alt: "" }),
      h("div.grow", {}, renderLine(title), renderLine(details, "text-muted text-small")),
    ),
    renderButton("Delete", () => openConfirmation(confirmation, () => deleteReview(id)), {
      class: "small",
    }),
  );
}

function renderStartScreen() {
  if (state.overview?.entries === 0 && !state.reviews.length && !state.sources?.items.length) {
    return renderEmptyGallery();
  }
  const videos = state.sources?.items ?? [];
  const dropzoneLabel = [
    h("strong", {}, "Drop or paste a photo or a video"),
    h("span.text-muted", {}, "or click to choose one"),
  ];
  return [
    renderViewHeader("Who are you looking for?", ""),
    renderFileButton(dropzoneLabel, "dropzone", handleFiles),
    h(
      "p.text-muted",
      {},
      "No photo? Open a video and click a person, ",
      h("a", { href: "#/browse" }, "browse by camera and time"),
      ", or ",
      h("a", { href: "#/people" }, "start from a name"),
      ".",
    ),
    h(
      "div.columns",
      {},
      videos.length > 0 &&
        h(
          "section.panel",
          {},
          h(
            "div.row.justify-between",
            {},
            h("h2", {}, "Videos"),
            h("a", { href: "#/sources" }, "All sources"),
          ),
          h(
            "ul.list",
            {},
            videos.map((source) => renderSourceRow(source)),
          ),
        ),
      state.reviews.length > 0 &&
        h(
          "section.panel",
          { id: "reviews" },
          h("h2", {}, "Reviews"),
          h("ul.list.scrollable", {}, state.reviews.map(renderReviewRow)),
        ),
    ),
  ];
}
