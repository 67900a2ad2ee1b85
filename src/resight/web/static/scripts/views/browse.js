// The Browse view: the gallery's entries by camera and time.

import { applyFilters, loadEntries } from "../actions/gallery.js";
import { buildEntryCard, renderCardGrid } from "../components/cards.js";
import {
  renderButton,
  renderEmptyState,
  renderLoadMore,
  renderViewHeader,
} from "../components/controls.js";
import { renderFilterForm } from "../components/filter-form.js";
import { formatDate, formatSightings } from "../core/format.js";
import { state } from "../core/store.js";
import { openAddDialog } from "../dialogs/add.js";

export const renderEmptyGallery = () =>
  renderEmptyState(
    "This gallery is empty",
    "Start by adding the videos and photos that you want to search.",
    renderButton("Add videos or photos", () => openAddDialog(), { class: "primary" }),
  );

function describeGallery() {
  if (!state.overview) return "";
  const { entries, first_timestamp, last_timestamp } = state.overview;
  const dates = new Set(
    [first_timestamp, last_timestamp].flatMap((time) => (time === null ? [] : formatDate(time))),
  );
  return `The gallery has ${formatSightings(entries)}${dates.size ? `, ${[...dates].join(" to ")}` : ""}. Newest first.`;
}

export function renderBrowseView() {
  const { entries } = state;
  if (state.overview?.entries === 0) return renderEmptyGallery();
  return [
    renderViewHeader("Browse", describeGallery()),
    renderFilterForm(state.filters, applyFilters),
    entries &&
      (entries.items.length
        ? renderCardGrid(entries.items.map((entry) => buildEntryCard(entry)))
        : renderEmptyState("No sightings", "Nothing in the gallery fits the filters.")),
    renderLoadMore(entries, loadEntries),
  ];
}
