// Uploads, and the server's indexing jobs.

import { deleteResource, getResource, postJson, uploadForm } from "../core/api.js";
import { formatCount } from "../core/format.js";
import { catchErrors, getErrorMessage } from "../core/notifications.js";
import { setState, state } from "../core/store.js";
import { loadOverview, refreshGallery } from "./gallery.js";

const MAX_BATCH_FILES = 900; // The server accepts 1,000 files and 1,000 fields per request.
const MAX_BATCH_BYTES = 512 * 2 ** 20;
const UPLOAD_STORAGE_KEY = "interrupted-upload";

/** @param {Job} job */
export const isJobActive = (job) => job.state === "waiting" || job.state === "running";

/** @param {File} file */
export const isVideoFile = (file) =>
  file.type.startsWith("video/") ||
  /\.(mp4|mkv|mov|avi|webm|m?2?ts|h?26[45]|hevc|dav|asf|vob|flv|wmv|mpe?g)$/i.test(file.name);

export async function refreshJobs() {
  const activeIds = state.jobs.filter(isJobActive).map((job) => job.id);
  /** @type {Job[]} */
  const jobs = await getResource("jobs");
  const finishedJob = jobs.findLast((job) => activeIds.includes(job.id) && !isJobActive(job));
  setState({ jobs, ...(finishedJob && { bannerJobId: finishedJob.id }) });
  if (finishedJob) await refreshGallery();
  else if (activeIds.length) await loadOverview();
}

/** @param {Job} job As returned by the request that created it. */
export function registerJob(job) {
  // Registered as active even if it has finished, so that the next poll refreshes the gallery.
  const otherJobs = state.jobs.filter(({ id }) => id !== job.id);
  setState({ jobs: [...otherJobs, { ...job, state: "waiting" }], bannerJobId: job.id });
}

export const stopJob = catchErrors(async (/** @type {Job} */ job) => {
  await postJson(`jobs/${job.id}/stop`);
  await refreshJobs();
});

export const clearFinishedJobs = catchErrors(async () => {
  await deleteResource("jobs");
  await refreshJobs();
});

/** @param {File[]} files */
function* splitIntoBatches(files) {
  /** @type {File[]} */
  let batch = [];
  let byteCount = 0;
  for (const file of files) {
    if (
      batch.length === MAX_BATCH_FILES ||
      (batch.length && byteCount + file.size > MAX_BATCH_BYTES)
    ) {
      yield batch;
      [batch, byteCount] = [[], 0];
    }
    batch.push(file);
    byteCount += file.size;
  }
  yield batch;
}

/** @param {Upload} upload */
const describeUnsentFiles = ({ fileCount, sentFileCount }) =>
  `${(fileCount - sentFileCount).toLocaleString()} of ${formatCount(fileCount, "file")} ` +
  "did not reach the server. Add them again: files that are in the gallery are skipped.";

/**
 * Upload `files` in batches, each of which becomes a job.
 * @param {File[]} files
 * @param {Fields} options
 */
export async function uploadFiles(files, options) {
  const controller = new AbortController();
  let upload = { fileCount: files.length, sentFileCount: 0, fraction: 0, controller };
  /** @type {Job[]} */
  const jobs = [];
  /** @param {Partial<Upload>} changes */
  const updateUpload = (changes) => {
    upload = { ...upload, ...changes };
    sessionStorage.setItem(
      UPLOAD_STORAGE_KEY,
      `The upload was interrupted. ${describeUnsentFiles(upload)}`,
    );
    setState({ upload, uploadWarning: "" });
  };
  try {
    for (const batch of splitIntoBatches(files)) {
      updateUpload({});
      const modified = batch.map((file) => Math.max(0, file.lastModified / 1000));
      const job = await uploadForm(
        "upload",
        { file: batch, modified, ...options },
        controller.signal,
        (fraction) =>
          updateUpload({
            fraction: (upload.sentFileCount + fraction * batch.length) / files.length,
          }),
      );
      jobs.push(job);
      registerJob(job);
      updateUpload({ sentFileCount: upload.sentFileCount + batch.length });
    }
    sessionStorage.removeItem(UPLOAD_STORAGE_KEY);
  } catch (error) {
    // The stored warning remains, because a reload also ends the request with an error.
    const cause = getErrorMessage(error)
      ? `The upload failed (${getErrorMessage(error)})`
      : "Stopped";
    setState({ uploadWarning: `${cause}. ${describeUnsentFiles(upload)}` });
  }
  setState({ upload: null });
  if (controller.signal.aborted) await Promise.all(jobs.map((job) => stopJob(job)));
}

export function dismissUploadWarning() {
  sessionStorage.removeItem(UPLOAD_STORAGE_KEY);
  setState({ uploadWarning: "" });
}

/** Report an upload that the last reload interrupted, and prompt before the next one does. */
export function initUploads() {
  setState({ uploadWarning: sessionStorage.getItem(UPLOAD_STORAGE_KEY) ?? "" });
  addEventListener("beforeunload", (event) => state.upload && event.preventDefault());
}
