// The dialog that shows an entry in its scene or video, and lets the user select anyone there.

import { startReview } from "../actions/review.js";
import { renderButton } from "../components/controls.js";
import { renderBox, renderDrawToggle, renderStage } from "../components/stage.js";
import { buildUrl, createSignalFactory, getResource, getThumbnailUrl } from "../core/api.js";
import { findSmallestBoxAt, interpolateBox } from "../core/boxes.js";
import { h } from "../core/dom.js";
import {
  formatCount,
  formatDateTime,
  formatInterval,
  joinDetails,
  TIME_ZONE,
} from "../core/format.js";
import { catchErrors, getErrorMessage } from "../core/notifications.js";
import { openDialog, renderDialog, updateDialog } from "./dialog.js";
import { openForgetDialog } from "./forget.js";
import { renderPlayerControls, renderVideo, setPlaying } from "./player.js";

/**
 * @typedef {object} ViewerData
 * @property {Source} source
 * @property {Entry | null} entry The entry to highlight. Without one, all tracks are drawn.
 * @property {Size | null} size Null if only the entry's thumbnail is available.
 * @property {number} time In seconds of the video.
 * @property {boolean} isPlaying
 * @property {boolean} isSeeking
 * @property {{ url: string, start: number, end: number } | null} clip
 * @property {Track[]} tracks
 * @property {number} trackWindowIndex
 * @property {Box[]} detections
 * @property {string} status
 * @typedef {Dialog<ViewerData>} Viewer
 */

const renewDetectionSignal = createSignalFactory();

/** @type {(sourceId: string, entry?: Entry) => Promise<void>} */
export const openSource = catchErrors(async (sourceId, entry) => {
  /** @type {Source} */
  const source = await getResource(`sources/${sourceId}`);
  const { width, height } = source;
  const viewer = openDialog(renderViewer, {
    source,
    entry: entry ?? null,
    size:
      width && height && entry?.kind !== "crop" && entry?.kind !== "live"
        ? { width, height }
        : null,
    time: entry?.start_s ?? 0,
    isPlaying: true,
    isSeeking: true,
    clip: null,
    tracks: [],
    trackWindowIndex: -1,
    detections: [],
    status: entry?.kind === "crop" || entry?.kind === "live" ? "" : (source.problem ?? ""),
  });
  if (source.kind === "image" && viewer.data.size) detectPeople(viewer);
});

/** @param {Entry} entry */
export const openEntry = (entry) => openSource(entry.source_id, entry);

/**
 * Detect the people in the displayed frame. Return null on failure, or if the frame has changed.
 * @param {Viewer} viewer
 * @returns {Promise<Box[] | null>}
 */
async function detectPeople(viewer) {
  const { source, time } = viewer.data;
  updateDialog(viewer, { status: "Looking for people…" });
  try {
    const signal = AbortSignal.any([renewDetectionSignal(), viewer.controller.signal]);
    /** @type {{ people: { box_xyxy: Box }[] }} */
    const { people } = await getResource(`sources/${source.id}/people`, { time_s: time }, signal);
    if (viewer.data.time !== time) return null;
    const detections = people.map((person) => person.box_xyxy);
    const count = formatCount(detections.length, "person", "people");
    updateDialog(viewer, {
      detections,
      status: `${count} found. Click one to search, or drag a box.`,
    });
    return detections;
  } catch (error) {
    if (getErrorMessage(error)) updateDialog(viewer, { status: getErrorMessage(error) });
    return null;
  }
}

/** @type {(viewer: Viewer, box: Box) => Promise<void>} */
const searchBox = ({ data: { source, time } }, box) =>
  startReview({ source_id: source.id, time_s: time, box_xyxy: box.map(Math.round).join(",") });

/** @type {(viewer: Viewer, point: Point) => Promise<void>} */
async function searchPoint(viewer, point) {
  if (viewer.data.source.kind === "video" && viewer.data.isPlaying)
    return setPlaying(viewer, false);
  const detections = viewer.data.detections.length
    ? viewer.data.detections
    : await detectPeople(viewer);
  const box = detections && findSmallestBoxAt(detections, point);
  if (box) await searchBox(viewer, box);
  else if (detections)
    updateDialog(viewer, { status: "Nobody was found there. Drag a box round the person." });
}

/** @type {(viewer: Viewer, size: Size) => Child} */
function renderScene(viewer, size) {
  const { source, entry, time, tracks, detections } = viewer.data;
  const entryIds = entry && (entry.ids ?? [entry.id]);
  const trackBoxes = tracks.map((track) => {
    const box = (!entryIds || entryIds.includes(track.id)) && interpolateBox(track, time);
    return box && renderBox("track-box", box, size, track.person);
  });
  const content =
    source.kind === "video"
      ? [renderVideo(viewer, () => detectPeople(viewer)), trackBoxes]
      : [
          h("img.frame", {
            src: buildUrl(`sources/${source.id}/frame`),
            alt: "The scene",
            draggable: "false",
          }),
          entry?.box_xyxy && renderBox("track-box", entry.box_xyxy, size, entry.person),
        ];
  return [
    renderStage(size, content, {
      box: null,
      detections,
      onPoint: (point) => searchPoint(viewer, point),
      onBox: (box) => searchBox(viewer, box),
    }),
    source.kind === "video" && renderPlayerControls(viewer),
  ];
}

/** @param {Viewer} viewer */
function renderViewer(viewer) {
  const { source, entry, size, status, time } = viewer.data;
  const isVideo = source.kind === "video" && size !== null;
  const thumbnailId = entry?.id ?? source.cover_id;
  const startTimestamp = entry ? entry.timestamp : source.timestamp;
  const timestamp = startTimestamp === null ? null : startTimestamp + time - (entry?.start_s ?? 0);
  const details = joinDetails(
    entry?.person,
    (entry ?? source).camera,
    timestamp !== null && `${formatDateTime(timestamp)} ${TIME_ZONE}`,
    entry?.kind === "track" && `seen at ${formatInterval(entry)}`,
  );
  const footer = [
    size && renderDrawToggle(),
    entry && [
      renderButton(
        "Forget",
        () => openForgetDialog("Forget this sighting?", { ids: entry.ids ?? [entry.id] }),
        { class: "danger" },
      ),
      renderButton("More like this", () => startReview({ entry_id: entry.id }), {
        class: "primary",
      }),
    ],
  ];
  return renderDialog(
    viewer,
    { title: entry?.source_name ?? source.name, footer, isLarge: size !== null },
    size
      ? renderScene(viewer, size)
      : thumbnailId !== null &&
          h("img.crop-preview", { src: getThumbnailUrl(thumbnailId), alt: "The sighting" }),
    h(
      "div",
      {},
      h("p.user-text", {}, details),
      h(
        "p.text-muted.user-text",
        { role: "status" },
        status || (isVideo && "Pause, then click anyone to search for them."),
      ),
    ),
  );
}
