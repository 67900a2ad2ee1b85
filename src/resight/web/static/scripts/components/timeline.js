// The timeline of a review: one row per camera, on one time axis.

import { h } from "../core/dom.js";
import { handleArrowKey } from "../core/focus.js";
import {
  formatClockTime,
  formatDate,
  formatDateTime,
  joinDetails,
  TIME_ZONE,
} from "../core/format.js";
import { openEntry } from "../dialogs/viewer.js";
import { renderButton } from "./controls.js";

const MIN_MARGIN_S = 2;
const MARGIN_FRACTION = 0.03;
const AXIS_FRACTIONS = [0, 0.25, 0.5, 0.75, 1];

/** @param {Hit} hit */
const getStart = (hit) => hit.timestamp ?? 0;
/** @param {Hit} hit */
const getEnd = (hit) => getStart(hit) + (hit.end_s ?? 0) - (hit.start_s ?? 0);
/** @param {Hit} hit A video without a camera label is a camera of its own. */
const getRowTitle = (hit) => hit.camera ?? (hit.kind === "track" ? hit.source_name : "No camera");

/** @param {Hit[]} allHits */
export function renderTimeline(allHits) {
  const hits = allHits
    .filter((hit) => hit.timestamp !== null && (hit.verdict !== "no" || hit.mark === "confirmed"))
    .sort((a, b) => getStart(a) - getStart(b));
  if (!hits.length) return null;
  const duration = Math.max(...hits.map(getEnd)) - getStart(hits[0]);
  const margin = Math.max(MIN_MARGIN_S, MARGIN_FRACTION * duration);
  const [start, span] = [getStart(hits[0]) - margin, duration + 2 * margin];
  const isOneDay = formatDate(start) === formatDate(start + span);

  /** @param {Hit} hit */
  const renderMarker = (hit) => {
    const label = joinDetails(hit.verdict, getRowTitle(hit), formatDateTime(hit.timestamp));
    return renderButton(null, () => openEntry(hit), {
      key: hit.id,
      class: hit.verdict,
      title: label,
      "aria-label": label,
      tabindex: hit === hits[0] ? 0 : -1,
      style: {
        "--marker-offset": `${(100 * (getStart(hit) - start)) / span}%`,
        "--marker-width": `${(100 * (getEnd(hit) - getStart(hit))) / span}%`,
      },
    });
  };
  const rows = [...Map.groupBy(hits, getRowTitle)].map(([title, rowHits]) => [
    h("h3.truncate", { title }, title),
    h("div.timeline-track", {}, rowHits.map(renderMarker)),
  ]);
  const axisLabels = AXIS_FRACTIONS.map((fraction) =>
    h("span", {}, (isOneDay ? formatClockTime : formatDateTime)(start + fraction * span)),
  );
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) =>
    handleArrowKey(event, /** @type {HTMLElement} */ (event.target), ".timeline button");
  return h(
    "section.panel.stack",
    { id: "timeline" },
    h(
      "div.row.justify-between",
      {},
      h("h2", {}, "Timeline"),
      h(
        "span.text-muted.text-small",
        {},
        joinDetails(isOneDay && formatDate(start), `Times in ${TIME_ZONE}`),
      ),
    ),
    h("div.timeline", { onkeydown }, rows, h("div.axis-labels", {}, axisLabels)),
  );
}
