// Formatting of counts, scores, times and warnings. All times are in TIME_ZONE.

export const TIME_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

const DATE_FORMAT = new Intl.DateTimeFormat([], { dateStyle: "medium" });
const CLOCK_FORMAT = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });

/** @type {(count: number, singular: string, plural?: string) => string} */
export const formatCount = (count, singular, plural = `${singular}s`) =>
  `${count.toLocaleString()} ${count === 1 ? singular : plural}`;

/** @param {number} count */
export const formatSightings = (count) => formatCount(count, "sighting");

/** @param {number} score */
export const formatScore = (score) => score.toFixed(2).replace("-0.00", "0.00");

/**
 * Format as m:ss or h:mm:ss.
 * @param {number} totalSeconds
 */
export function formatDuration(totalSeconds) {
  const hours = Math.floor(totalSeconds / 3600);
  const minutes = Math.floor((totalSeconds / 60) % 60);
  const seconds = String(Math.floor(totalSeconds % 60)).padStart(2, "0");
  return `${hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes}:${seconds}`;
}

/** @param {Entry} entry */
export const formatInterval = ({ start_s, end_s }) =>
  `${formatDuration(start_s ?? 0)}–${formatDuration(end_s ?? 0)}`;

/** @param {number} timestamp In Unix seconds. */
export const formatDate = (timestamp) => DATE_FORMAT.format(timestamp * 1000);

/** @param {number} timestamp */
export const formatClockTime = (timestamp) => CLOCK_FORMAT.format(timestamp * 1000);

/** @param {number | null} timestamp */
export const formatDateTime = (timestamp) =>
  timestamp === null ? "" : `${formatDate(timestamp)} ${formatClockTime(timestamp)}`;

/** @param {(string | null | undefined | false)[]} parts Falsy ones are omitted. */
export const joinDetails = (...parts) => parts.filter(Boolean).join(" · ");

/** @param {string} path */
export const getFileName = (path) => path.split(path.startsWith("/") ? "/" : "\\").pop() ?? path;

/**
 * Replace the hint at the end of a server warning with the equivalent action in the page.
 * @param {string} warning
 */
export const formatWarning = (warning) =>
  warning
    .replace(/\(see \W*reprocess\W*\)$/, "unless you add them with Reprocess")
    .replace(/ \(see \W*restore\W*\)$/, "")
    .replace(/add another image$/, "confirm the hits that you are sure of");
