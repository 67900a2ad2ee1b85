// The progress and the results of uploads and indexing jobs.

import { dismissUploadWarning, isJobActive, stopJob } from "../actions/jobs.js";
import { h } from "../core/dom.js";
import {
  formatCount,
  formatDateTime,
  formatSightings,
  formatWarning,
  getFileName,
} from "../core/format.js";
import { setState, state } from "../core/store.js";
import { renderButton } from "./controls.js";

/** @param {Job} job */
function describeJob(job) {
  const kept = `${formatSightings(job.kept_entries)} from ${formatCount(job.kept_files, "file")}`;
  const percent = Math.floor((100 * job.done) / (job.total || 1));
  const unchangedCount = job.result?.unchanged;
  return {
    waiting: "Waiting…",
    running: `${percent}% of ${formatCount(job.total, "file")}. You can search meanwhile.`,
    done: `Added ${kept}.${unchangedCount ? ` ${formatCount(unchangedCount, "file")} already in the gallery.` : ""}`,
    stopped: `Stopped. Kept ${kept}.`,
    failed: `Failed: ${job.error}. Kept ${kept}.`,
    interrupted: `Interrupted when the server stopped. Kept ${kept}.`,
  }[job.state];
}

/** @type {(job: Job, extraAction?: Child) => Child[]} */
export function renderJob(job, extraAction) {
  const { skip_reasons = {}, warnings = [] } = job.result ?? {};
  const messages = [
    ...warnings.map(formatWarning),
    ...Object.entries(skip_reasons).map(
      ([path, reason]) => `Skipped ${getFileName(path)}: ${reason}`,
    ),
  ];
  const isActive = isJobActive(job);
  const statusClass = job.state === "failed" ? "text-error" : "text-muted";
  return [
    h(
      "div.row.nowrap",
      {},
      h(
        "strong.truncate.grow",
        { title: `${job.path}, ${formatDateTime(job.created_at)}` },
        getFileName(job.path) || job.path,
      ),
      isActive ? renderButton("Stop", () => stopJob(job), { class: "small" }) : extraAction,
    ),
    h("p.user-text", { class: statusClass, role: isActive ? null : "status" }, describeJob(job)),
    isActive && h("progress", { "aria-label": "Indexing", value: job.done / (job.total || 1) }),
    h(
      "ul.text-warning.text-small.user-text",
      {},
      messages.map((message) => h("li", {}, message)),
    ),
  ];
}

export function renderUploadBanner() {
  const { upload, uploadWarning } = state;
  if (!upload && !uploadWarning) return null;
  return h(
    "section.panel.job",
    { id: "upload" },
    h(
      "div.row.nowrap",
      {},
      upload
        ? h(
            "strong.grow",
            {},
            `Uploading ${formatCount(upload.fileCount, "file")}. Keep this page open.`,
          )
        : h("p.grow.text-warning.user-text", { role: "alert" }, uploadWarning),
      upload
        ? renderButton("Stop", () => upload.controller.abort(), { class: "small" })
        : renderButton("Dismiss", dismissUploadWarning, { class: "small" }),
    ),
    upload && h("progress", { "aria-label": "Upload", value: upload.fraction }),
  );
}

/** One job at most: the running one, or else the last result. Sources lists them all. */
export function renderJobBanner() {
  const activeJobs = state.jobs.filter(isJobActive);
  const job = activeJobs[0] ?? state.jobs.find(({ id }) => id === state.bannerJobId);
  if (!job) return null;
  return h(
    "section.panel.job",
    { "aria-label": "Job" },
    renderJob(
      job,
      renderButton("Dismiss", () => setState({ bannerJobId: null }), { class: "small" }),
    ),
    activeJobs.length > 1 &&
      h(
        "div.row.justify-between",
        {},
        h("a", { href: "#/sources" }, `${activeJobs.length - 1} more waiting`),
        renderButton("Stop all", () => activeJobs.toReversed().forEach((other) => stopJob(other)), {
          class: "small",
        }),
      ),
  );
}
