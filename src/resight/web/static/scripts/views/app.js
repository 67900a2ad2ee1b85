// The frame around every view: header, navigation, banners and notification.

import { signOut } from "../actions/gallery.js";
import { renderButton } from "../components/controls.js";
import { renderJobBanner, renderUploadBanner } from "../components/jobs.js";
import { h } from "../core/dom.js";
import { focusFirstCard } from "../core/focus.js";
import { formatSightings, getFileName } from "../core/format.js";
import { buildHash } from "../core/router.js";
import { state } from "../core/store.js";
import { openAddDialog } from "../dialogs/add.js";
import { renderBrowseView } from "./browse.js";
import { renderGroupsView } from "./groups.js";
import { renderLiveView } from "./live.js";
import { renderPeopleView } from "./people.js";
import { renderSearchView } from "./search.js";
import { renderSourcesView } from "./sources.js";

/** @type {Record<string, { title: string, render: () => Child }>} */
export const VIEWS = {
  search: { title: "Search", render: renderSearchView },
  browse: { title: "Browse", render: renderBrowseView },
  groups: { title: "Who came by", render: renderGroupsView },
  people: { title: "People", render: renderPeopleView },
  live: { title: "Live", render: renderLiveView },
  sources: { title: "Sources", render: renderSourcesView },
};

/** @param {string} view */
function renderNavigationLink(view) {
  const isCurrent = view === state.route.view;
  // From another view, Search returns to the open review.
  const parameter = view === "search" && !isCurrent ? state.review?.id : "";
  const alertCount = state.alerts.filter(({ id }) => id > state.lastSeenAlertId).length;
  return h(
    "a",
    { href: buildHash(view, parameter), "aria-current": isCurrent ? "page" : null },
    VIEWS[view].title,
    view === "live" &&
      alertCount > 0 &&
      h("span.count-badge", { title: "New alerts" }, String(alertCount)),
  );
}

export function renderApp() {
  const { overview, notification, route } = state;
  return [
    renderButton("Skip to results", focusFirstCard, { class: "skip-link" }),
    h(
      "header.app-header",
      {},
      h("div.brand", {}, h("img", { src: "/static/icon.svg", alt: "" }), "resight"),
      h("nav", {}, Object.keys(VIEWS).map(renderNavigationLink)),
      h(
        "p.text-muted.truncate",
        { id: "gallery-summary" },
        overview && `${getFileName(overview.name)} · ${formatSightings(overview.entries)}`,
      ),
      h(
        "div.row",
        {},
        renderButton("Add files", () => openAddDialog()),
        overview?.can_sign_out && renderButton("Sign out", signOut),
      ),
      state.pendingReviewRequests > 0 && h("div.loading-bar"),
    ),
    h(
      "main.stack",
      { tabindex: -1 },
      renderUploadBanner(),
      route.view !== "sources" && renderJobBanner(),
      h("div.stack", { key: route.view }, VIEWS[route.view].render()),
    ),
    // A popover, because only the top layer renders above a modal dialog.
    notification &&
      h(
        "p.notification",
        {
          key: notification.id,
          class: notification.isError && "error",
          role: "alert",
          popover: "manual",
          onMount: (element) => element.isConnected && element.showPopover(),
        },
        notification.text,
      ),
  ];
}
