// The Sources view: the gallery's files and streams, and the jobs that added them.

import { loadSources } from "../actions/gallery.js";
import { clearFinishedJobs, isJobActive } from "../actions/jobs.js";
import {
  renderAvatar,
  renderButton,
  renderLine,
  renderLoadMore,
  renderViewHeader,
} from "../components/controls.js";
import { renderJob } from "../components/jobs.js";
import { getInput, h } from "../core/dom.js";
import {
  formatDateTime,
  formatDuration,
  formatSightings,
  joinDetails,
  TIME_ZONE,
} from "../core/format.js";
import { catchErrors } from "../core/notifications.js";
import { setState, state } from "../core/store.js";
import { openForgetDialog } from "../dialogs/forget.js";
import { openSource } from "../dialogs/viewer.js";

const KIND_LABELS = { "": "All kinds", video: "Videos", image: "Photos", stream: "Streams" };

const selectKind = catchErrors((/** @type {Event} */ event) => {
  setState({ sourceKind: getInput(event).value });
  return loadSources();
});

/** @type {(source: Source, extraAction?: Child) => VNode} */
export function renderSourceRow(source, extraAction) {
  const details = joinDetails(
    formatSightings(source.entries),
    source.camera,
    source.kind === "video" && formatDuration(source.duration_s ?? 0),
    formatDateTime(source.timestamp),
  );
  return h(
    "li.row.nowrap.source",
    { key: source.id },
    renderAvatar(source.cover_id),
    h(
      "div.grow",
      {},
      h("div.truncate", { title: source.path ?? source.name }, source.name),
      h("p.text-muted.text-small.user-text", {}, details),
      renderLine(source.problem, "text-warning text-small"),
    ),
    source.kind !== "stream" &&
      renderButton("Open", () => openSource(source.id), {
        class: "small",
        "aria-label": `Open ${source.name}`,
      }),
    extraAction,
  );
}

/** @param {Source} source */
const renderRemoveButton = ({ id, name }) =>
  renderButton("Remove", () => openForgetDialog(`Remove ${name}?`, { source_id: id }), {
    class: "small danger",
    "aria-label": `Remove ${name}`,
  });

function renderJobs() {
  const { jobs } = state;
  return h(
    "section.panel",
    { id: "jobs" },
    h(
      "div.row.justify-between",
      {},
      h("h2", {}, "Jobs"),
      !jobs.every(isJobActive) &&
        renderButton("Clear finished", clearFinishedJobs, { class: "small" }),
    ),
    !jobs.length && h("p.text-muted", {}, "No jobs."),
    h(
      "ul.list.scrollable",
      {},
      jobs.toReversed().map((job) => h("li.job", { key: job.id }, renderJob(job))),
    ),
  );
}

export function renderSourcesView() {
  const { sources } = state;
  const options = Object.entries(KIND_LABELS).map(([value, label]) =>
    h("option", { value }, label),
  );
  return [
    renderViewHeader("Sources", `The files and streams in the gallery. Times are in ${TIME_ZONE}.`),
    h(
      "div.sidebar-layout.wide",
      {},
      renderJobs(),
      h(
        "section.panel.stack",
        { id: "sources" },
        h(
          "div.row.justify-between",
          {},
          h("h2", {}, "In the gallery"),
          h(
            "select",
            { "aria-label": "Kind of source", value: state.sourceKind, onchange: selectKind },
            options,
          ),
        ),
        sources?.items.length === 0 && h("p.text-muted", {}, "No sources."),
        h(
          "ul.list",
          {},
          sources?.items.map((source) => renderSourceRow(source, renderRemoveButton(source))),
        ),
        renderLoadMore(sources, loadSources),
      ),
    ),
  ];
}
