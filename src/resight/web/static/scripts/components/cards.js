// Cards. Only one card's controls are in the tab order, and the arrow keys move between cards.

import { startReview } from "../actions/review.js";
import { getThumbnailUrl } from "../core/api.js";
import { h } from "../core/dom.js";
import { handleArrowKey } from "../core/focus.js";
import { formatDateTime, formatInterval, formatScore, joinDetails } from "../core/format.js";
import { setState, state } from "../core/store.js";
import { openEntry } from "../dialogs/viewer.js";
import { renderButton, renderLine } from "./controls.js";

const VERDICT_LABELS = { match: "✓ Match", possible: "? Possible", no: "✕ No" };

/**
 * @typedef {{ label: string, onClick: () => unknown, isPressed?: boolean }} CardAction
 * @typedef {object} Card
 * @property {Entry} entry Provides the thumbnail and the id.
 * @property {string} openLabel
 * @property {() => unknown} onOpen
 * @property {Child} metadata
 * @property {CardAction[][]} actions One array per row of buttons.
 * @property {Child} [header]
 * @property {string} [className]
 * @property {Record<string, () => unknown>} [shortcuts] By lower-case key.
 */

/** @param {{ verdict?: Verdict | null, score?: number }} hit */
export const renderVerdict = ({ verdict, score = 0 }) =>
  h(
    "div.verdict",
    { class: verdict },
    h("span", {}, verdict ? VERDICT_LABELS[verdict] : "Score"),
    h("span", {}, formatScore(score)),
  );

/** @param {Entry} entry */
export const renderEntryMetadata = (entry) => [
  renderLine(entry.person, "person-name"),
  renderLine(entry.source_name, "source-name"),
  renderLine(
    joinDetails(entry.camera, entry.kind === "track" && `▶ ${formatInterval(entry)}`),
    "text-muted",
  ),
  renderLine(formatDateTime(entry.timestamp), "text-muted"),
];

/** @type {(entry: Entry) => CardAction} */
export const buildSimilarAction = (entry) => ({
  label: "More like this",
  onClick: () => startReview({ entry_id: entry.id }),
});

/** @param {Entry} entry */
export const getOpenLabel = (entry) =>
  `${entry.kind === "track" ? "Play" : "Open"} ${entry.source_name}`;

/** @type {(entry: Entry, ...extraActions: CardAction[]) => Card} */
export const buildEntryCard = (entry, ...extraActions) => ({
  entry,
  openLabel: getOpenLabel(entry),
  onOpen: () => openEntry(entry),
  metadata: renderEntryMetadata(entry),
  actions: [[buildSimilarAction(entry), ...extraActions]],
});

/** @param {Card[]} cards */
export function renderCardGrid(cards) {
  const activeCard = cards.find(({ entry }) => String(entry.id) === state.activeCardId) ?? cards[0];
  return h(
    "div.card-grid",
    {},
    cards.map((card) => renderCard(card, card === activeCard ? 0 : -1)),
  );
}

/** @type {(card: Card, tabindex: number) => VNode} */
function renderCard(card, tabindex) {
  const id = String(card.entry.id);
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    handleArrowKey(event, /** @type {HTMLElement} */ (event.currentTarget), "main .card");
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    card.shortcuts?.[event.key.toLowerCase()]?.();
  };
  const onfocusin = () => state.activeCardId !== id && setState({ activeCardId: id });
  const image = h("img", { loading: "lazy", src: getThumbnailUrl(card.entry.id), alt: "" });
  /** @param {CardAction} action */
  const renderAction = ({ label, onClick, isPressed }) =>
    renderButton(label, onClick, { tabindex, "aria-pressed": isPressed });
  return h(
    "article.card",
    { key: id, class: card.className, "data-id": id, onkeydown, onfocusin },
    card.header,
    renderButton(image, card.onOpen, {
      class: "thumbnail",
      tabindex,
      title: card.openLabel,
      "aria-label": card.openLabel,
    }),
    h("div.metadata", {}, card.metadata),
    card.actions.map((row) => h("div.card-actions", {}, row.map(renderAction))),
  );
}
