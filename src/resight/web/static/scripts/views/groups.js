// The "Who came by" view: the entries of a time window, grouped by person.

import { applyFilters, GROUP_PAGE_SIZE } from "../actions/gallery.js";
import { startReview } from "../actions/review.js";
import { renderCardGrid } from "../components/cards.js";
import {
  renderButton,
  renderEmptyState,
  renderLine,
  renderViewHeader,
  setMembership,
} from "../components/controls.js";
import { renderFilterForm } from "../components/filter-form.js";
import { h } from "../core/dom.js";
import {
  formatClockTime,
  formatCount,
  formatDate,
  formatDateTime,
  formatSightings,
  joinDetails,
} from "../core/format.js";
import { setState, state } from "../core/store.js";
import { mergeGroups, openGroupDialog, openGroupNameDialog } from "../dialogs/groups.js";
import { renderEmptyGallery } from "./browse.js";

/** @param {TimeSpan} span */
function formatTimeSpan({ first_timestamp: first, last_timestamp: last }) {
  if (first === null || last === null) return [];
  return formatDate(first) === formatDate(last)
    ? [formatDate(first), `${formatClockTime(first)} to ${formatClockTime(last)}`]
    : [formatDateTime(first), `to ${formatDateTime(last)}`];
}

/** @type {(group: Group) => import("../components/cards.js").Card} */
function buildGroupCard(group) {
  const { id } = group.best_view;
  const isSelected = state.selectedGroupIds.includes(id);
  const toggleSelection = () =>
    setState({ selectedGroupIds: setMembership(state.selectedGroupIds, id, !isSelected) });
  return {
    entry: group.best_view,
    className: isSelected ? "selected" : "",
    openLabel: `Show the ${formatSightings(group.ids.length)} of this group`,
    onOpen: () => openGroupDialog(group),
    metadata: [
      renderLine(group.person, "person-name"),
      renderLine(joinDetails(formatSightings(group.ids.length), group.is_corrected && "corrected")),
      [group.cameras.join(", "), ...formatTimeSpan(group)].map((text) =>
        renderLine(text, "text-muted"),
      ),
    ],
    actions: [
      [
        { label: "Select", onClick: toggleSelection, isPressed: isSelected },
        { label: "Name", onClick: () => openGroupNameDialog([group]) },
        { label: "Search", onClick: () => startReview({ entry_id: id }) },
      ],
    ],
  };
}

/** @param {Group[]} groups */
const renderSelectionBar = (groups) =>
  groups.length > 0 &&
  h(
    "div.panel.row.selection-bar",
    {},
    h("strong", {}, `${groups.length} selected`),
    renderButton("Clear", () => setState({ selectedGroupIds: [] })),
    renderButton("Merge", () => mergeGroups(groups), {
      class: "primary",
      "aria-disabled": groups.length < 2,
    }),
  );

export function renderGroupsView() {
  if (state.overview?.entries === 0) return renderEmptyGallery();
  const { groups = [], entries = 0, brief_count = 0 } = state.groups ?? {};
  const { visibleGroupCount, groupsError } = state;
  const description = state.groups
    ? `${formatCount(groups.length, "group")} from ${formatSightings(entries)}. ` +
      (brief_count ? `${formatCount(brief_count, "brief track")} left out. ` : "") +
      "Open a group to split it, or select several to merge them."
    : "";
  return [
    renderViewHeader("Who came by", description),
    renderFilterForm(state.filters, applyFilters),
    groupsError && renderEmptyState("Cannot group these sightings", groupsError),
    !state.groups && !groupsError && renderEmptyState("Grouping…", ""),
    state.groups &&
      !groups.length &&
      renderEmptyState("Nobody", "Nothing in the gallery fits the filters."),
    renderCardGrid(groups.slice(0, visibleGroupCount).map(buildGroupCard)),
    renderSelectionBar(
      groups.filter((group) => state.selectedGroupIds.includes(group.best_view.id)),
    ),
    groups.length > visibleGroupCount &&
      renderButton(
        "Show more",
        () => setState({ visibleGroupCount: visibleGroupCount + GROUP_PAGE_SIZE }),
        { class: "centered" },
      ),
  ];
}
