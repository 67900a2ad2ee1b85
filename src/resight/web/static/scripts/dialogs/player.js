// Video playback in the viewer: the source file, or transcoded clips if the browser cannot decode it.

import { renderButton } from "../components/controls.js";
import { buildUrl, createSignalFactory, getResource } from "../core/api.js";
import { findElement, getInput, h } from "../core/dom.js";
import { formatDuration } from "../core/format.js";
import { getErrorMessage } from "../core/notifications.js";
import { updateDialog } from "./dialog.js";

/** @typedef {import("./viewer.js").Viewer} Viewer */

const CLIP_DURATION_S = 15;
const TRACK_WINDOW_S = 60;

const renewClipSignal = createSignalFactory();

/** @param {Viewer} viewer */
const getVideo = (viewer) =>
  /** @type {HTMLVideoElement | null} */ (findElement(`#dialog-${viewer.id} video`));

/** @type {(viewer: Viewer, error: unknown) => void} */
function showError(viewer, error) {
  if (getErrorMessage(error)) updateDialog(viewer, { status: getErrorMessage(error) });
}

/** @type {(viewer: Viewer, time: number) => void} Set the time, and load the tracks around it. */
function setTime(viewer, time) {
  const windowIndex = Math.floor(time / TRACK_WINDOW_S);
  const isNewWindow = windowIndex !== viewer.data.trackWindowIndex;
  updateDialog(viewer, { time, trackWindowIndex: windowIndex });
  if (!isNewWindow) return;
  const interval = {
    start_s: windowIndex * TRACK_WINDOW_S,
    end_s: (windowIndex + 1) * TRACK_WINDOW_S,
  };
  getResource(`sources/${viewer.data.source.id}/tracks`, interval, viewer.controller.signal).then(
    ({ tracks }) =>
      viewer.data.trackWindowIndex === windowIndex && updateDialog(viewer, { tracks }),
    (error) => showError(viewer, error),
  );
}

/** @param {Viewer} viewer Load a transcoded clip that starts at the current time. */
async function loadClip(viewer) {
  const { source, time } = viewer.data;
  const end = Math.min(time + CLIP_DURATION_S, source.duration_s ?? Infinity);
  const start = Math.max(0, Math.min(time, end - 1));
  updateDialog(viewer, { status: "Converting this part for the browser…", isSeeking: true });
  try {
    const signal = AbortSignal.any([renewClipSignal(), viewer.controller.signal]);
    const blob = await getResource(
      `sources/${source.id}/clip`,
      { start_s: start, end_s: end },
      signal,
    );
    URL.revokeObjectURL(viewer.data.clip?.url ?? "");
    const url = URL.createObjectURL(blob);
    viewer.controller.signal.addEventListener("abort", () => URL.revokeObjectURL(url));
    updateDialog(viewer, { clip: { url, start, end }, status: "" });
  } catch (error) {
    showError(viewer, error);
  }
}

/** @type {(viewer: Viewer, time: number) => void} */
function seekTo(viewer, time) {
  const { clip } = viewer.data;
  const video = getVideo(viewer);
  setTime(viewer, time);
  updateDialog(viewer, { detections: [], isSeeking: true });
  if (clip && (time < clip.start || time > clip.end)) loadClip(viewer);
  else if (video) video.currentTime = time;
}

/** @type {(viewer: Viewer, isPlaying: boolean) => void} */
export function setPlaying(viewer, isPlaying) {
  const video = getVideo(viewer);
  if (!video) return;
  updateDialog(viewer, { isPlaying });
  if (!isPlaying) {
    video.pause();
    if (!viewer.data.isSeeking) setTime(viewer, video.currentTime);
    return;
  }
  updateDialog(viewer, { detections: [], status: "" });
  if (video.ended && !viewer.data.isSeeking) seekTo(viewer, 0);
  video.play().catch((error) => error.name === "NotAllowedError" && setPlaying(viewer, false));
}

/**
 * @param {Viewer} viewer
 * @param {() => void} onStill Called when the video shows a paused frame.
 */
export function renderVideo(viewer, onStill) {
  const { source, clip } = viewer.data;
  const handleError = () =>
    viewer.data.clip
      ? updateDialog(viewer, { status: "This browser cannot play the video." })
      : loadClip(viewer);
  /** @param {HTMLVideoElement} video */
  const followPlayback = (video) => {
    if (!video.isConnected) return;
    if (!video.paused && !viewer.data.isSeeking) setTime(viewer, video.currentTime);
    requestAnimationFrame(() => followPlayback(video));
  };
  return h("video", {
    src: clip?.url ?? buildUrl(`sources/${source.id}/video`),
    muted: true,
    playsinline: true,
    onMount: followPlayback,
    onerror: handleError,
    onloadedmetadata() {
      // With an unsupported video codec, browsers play only the audio and fire no error event.
      if (!getVideo(viewer)?.videoWidth) return handleError();
      seekTo(viewer, viewer.data.time);
      if (viewer.data.isPlaying) setPlaying(viewer, true);
    },
    onseeked() {
      updateDialog(viewer, { isSeeking: false });
      if (!viewer.data.isPlaying) onStill();
    },
    onpause: () => !viewer.data.isPlaying && onStill(),
    onended() {
      if (clip && viewer.data.isPlaying && clip.end < (source.duration_s ?? 0)) {
        setTime(viewer, clip.end);
        loadClip(viewer);
      } else updateDialog(viewer, { isPlaying: false });
    },
  });
}

/** @param {Viewer} viewer */
export function renderPlayerControls(viewer) {
  const { source, time, isPlaying } = viewer.data;
  const duration = source.duration_s ?? 0;
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    seekTo(viewer, Math.min(Math.max(time + step, 0), duration));
  };
  return h(
    "div.row.nowrap.player-controls",
    {},
    renderButton(isPlaying ? "Pause" : "Play", () => setPlaying(viewer, !isPlaying), {
      autofocus: true,
    }),
    h("input", {
      type: "range",
      "aria-label": "Position",
      "aria-valuetext": formatDuration(time),
      max: duration,
      step: 0.1,
      value: time.toFixed(1),
      oninput: (/** @type {Event} */ event) => seekTo(viewer, getInput(event).valueAsNumber),
      onkeydown,
    }),
    h("span", {}, `${formatDuration(time)} / ${formatDuration(duration)}`),
  );
}
