// A review's summary, timeline and hits.

import { setWatch } from "../actions/live.js";
import {
  exportReview,
  loadMoreHits,
  markHit,
  MAX_HIT_COUNT,
  rerunSearch,
  undoReviewStep,
} from "../actions/review.js";
import {
  buildEntryCard,
  buildSimilarAction,
  renderCardGrid,
  renderEntryMetadata,
  renderVerdict,
} from "../components/cards.js";
import { renderButton, renderCheckbox } from "../components/controls.js";
import { renderTimeline } from "../components/timeline.js";
import { h } from "../core/dom.js";
import { formatCount, formatScore, formatSightings, formatWarning } from "../core/format.js";
import { setState, state } from "../core/store.js";
import { openComparison } from "../dialogs/comparison.js";
import { openForgetDialog } from "../dialogs/forget.js";
import { openNameDialog } from "../dialogs/names.js";

/** @typedef {import("../components/cards.js").Card} Card */

/** @type {(hit: Hit) => Card} */
function buildHitCard(hit) {
  const isConfirmed = hit.mark === "confirmed";
  const toggleConfirmation = () => markHit(hit, isConfirmed ? null : "confirmed");
  const rejectHit = () => markHit(hit, "rejected");
  const compareHit = () => openComparison(hit);
  return {
    ...buildEntryCard(hit),
    ...(hit.kind === "crop" && { onOpen: compareHit, openLabel: `Compare ${hit.source_name}` }),
    className: `hit ${hit.verdict ?? ""} ${isConfirmed ? "selected" : ""}`,
    header: renderVerdict(hit),
    metadata: [
      renderEntryMetadata(hit),
      hit.reason && h("p.reason.text-warning.user-text", {}, `Not a match: ${hit.reason}.`),
    ],
    actions: [
      [
        {
          label: isConfirmed ? "Confirmed" : "Confirm",
          onClick: toggleConfirmation,
          isPressed: isConfirmed,
        },
        { label: "Reject", onClick: rejectHit },
      ],
      [{ label: "Compare", onClick: compareHit }, buildSimilarAction(hit)],
    ],
    shortcuts: { c: toggleConfirmation, x: rejectHit },
  };
}

/** @type {(entry: Entry) => Card} */
const buildRejectedCard = (entry) => ({
  ...buildEntryCard(entry),
  className: "rejected",
  actions: [[{ label: "Restore", onClick: () => markHit(entry, null) }]],
});

/** @param {Review} review Return cards for the confirmed entries that are not among the shown hits. */
function buildOtherConfirmedCards({ hits, confirmed }) {
  const shownHits = hits.filter((hit) => state.showsNonMatches || hit.verdict !== "no");
  return confirmed
    .filter((entry) => !shownHits.some((hit) => hit.ids.includes(entry.id)))
    .map((entry) => ({
      ...buildEntryCard(entry),
      className: "selected",
      actions: [[{ label: "Confirmed", onClick: () => markHit(entry, null), isPressed: true }]],
    }));
}

/** @type {(id: string, title: string, detail: string, cards: Card[]) => Child} */
const renderSection = (id, title, detail, cards) =>
  cards.length > 0 &&
  h(
    "section.stack",
    { id, key: id },
    h(
      "div.row",
      {},
      h("h2", {}, `${title} (${cards.length})`),
      h("span.text-muted.text-small", {}, detail),
    ),
    renderCardGrid(cards),
  );

/** @param {Review} review */
const hasMoreHits = ({ hits, filters }) => hits.length >= filters.top;

/** @param {Review} review */
function describeResult(review) {
  const { hits, filters, confirmed, rejected } = review;
  const [matchCount, possibleCount] = ["match", "possible"].map(
    (verdict) => hits.filter((hit) => hit.verdict === verdict).length,
  );
  const isFiltered = filters.camera || filters.after || filters.before;
  const isTruncated = hasMoreHits(review) && hits.at(-1)?.verdict === "match";
  const matches = `${isTruncated ? "At least " : ""}${formatCount(matchCount, "match", "matches")}`;
  const possible = possibleCount ? `, ${possibleCount} possible` : "";
  const sentences = [
    !review.searched && isFiltered
      ? "Nothing in the gallery fits the filters."
      : `Among ${formatSightings(review.searched)}${isFiltered ? " within the filters" : ""}.`,
    review.found === null && "The model has no threshold.",
    confirmed.length + rejected.length > 0 &&
      `${confirmed.length} confirmed, ${rejected.length} rejected.`,
  ];
  return {
    title: review.found === null ? "Closest hits" : (matchCount ? matches : "No match") + possible,
    detail: sentences.filter(Boolean).join(" "),
  };
}

/** @param {Review} review */
function renderSummary(review) {
  const { title, detail } = describeResult(review);
  const isWatched = state.watches.some((watch) => watch.review_id === review.id);
  const forgetPerson = () =>
    openForgetDialog("Forget this person?", {
      review_id: review.id,
      person: review.person ?? undefined,
    });
  return h(
    "section.panel.stack",
    { id: "summary" },
    h(
      "div.row.justify-between",
      {},
      h(
        "div",
        { role: "status" },
        h("h1", { class: review.found && "text-success" }, title),
        h("p.text-muted", {}, detail),
      ),
      h(
        "div.row.toolbar",
        {},
        // Unlike other buttons, Undo counts both clicks of a double-click.
        h("button", { onclick: () => undoReviewStep(), "aria-disabled": !review.can_undo }, "Undo"),
        renderButton("Name", () => openNameDialog(review)),
        renderButton(isWatched ? "Stop watching" : "Watch live", () =>
          setWatch(review.id, !isWatched),
        ),
        renderButton("Forget", forgetPerson, { class: "danger" }),
        renderButton("CSV", () => exportReview("csv"), { title: "Export a spreadsheet" }),
        renderButton("Export report", () => exportReview("html"), { class: "primary" }),
      ),
    ),
    review.warnings.map((warning) =>
      h("p.text-warning.user-text", {}, `Note: ${formatWarning(warning)}.`),
    ),
    review.is_stale &&
      h(
        "div.row",
        {},
        h("span.text-warning", {}, "The gallery has changed since this search."),
        renderButton("Search again", rerunSearch, { class: "small" }),
      ),
  );
}

/** @param {Review} review */
export function renderReview(review) {
  const { hits, threshold, possible_threshold } = review;
  /** @param {Verdict | null} verdict */
  const buildCards = (verdict) => hits.filter((hit) => hit.verdict === verdict).map(buildHitCard);
  const nonMatches = buildCards("no");
  const canLoadMore = hasMoreHits(review) && review.filters.top < MAX_HIT_COUNT;
  return h(
    "div.stack",
    { id: "results", "aria-busy": state.pendingReviewRequests > 0 },
    renderSummary(review),
    renderTimeline(hits),
    renderSection(
      "hits-match",
      "Matches",
      `Threshold ${formatScore(threshold ?? 0)}`,
      buildCards("match"),
    ),
    renderSection(
      "hits-possible",
      "Possible",
      `Check these yourself. From ${formatScore(possible_threshold ?? 0)}`,
      buildCards("possible"),
    ),
    renderSection("hits-unrated", "Closest hits", "", buildCards(null)),
    nonMatches.length > 0 &&
      renderCheckbox(
        "Show and export the hits that are not matches",
        state.showsNonMatches,
        (showsNonMatches) => setState({ showsNonMatches }),
      ),
    state.showsNonMatches && renderSection("hits-no", "Not matches", "", nonMatches),
    canLoadMore && renderButton("Show more", () => loadMoreHits(review), { class: "centered" }),
    renderSection(
      "hits-confirmed",
      "Also confirmed",
      "Not among the hits above",
      buildOtherConfirmedCards(review),
    ),
    renderSection("hits-rejected", "Rejected", "", review.rejected.map(buildRejectedCard)),
    h(
      "p.text-muted.text-small",
      {},
      "Hits are candidates for you to review, never identifications. On a hit, ",
      h("kbd", {}, "C"),
      " confirms, ",
      h("kbd", {}, "X"),
      " rejects and the arrow keys move on.",
    ),
  );
}
