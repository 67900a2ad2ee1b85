// Conversion between the filter form, in the browser's time zone, and the API's filters.

/** @type {FilterForm} */
export const EMPTY_FILTER_FORM = {
  camera: "",
  afterDate: "",
  afterTime: "",
  beforeDate: "",
  beforeTime: "",
};

/**
 * Parse a date and an optional time. Without a time, the range includes the whole day.
 * @param {string} date
 * @param {string} time
 * @param {boolean} isEnd
 */
export function parseLocalTime(date, time, isEnd = false) {
  if (!date) return null;
  const instant = new Date(`${date}T${time || "00:00"}`);
  if (isEnd && !time) instant.setDate(instant.getDate() + 1);
  return instant.toISOString();
}

/**
 * Return the reason why `form` is invalid, or an empty string.
 * @param {FilterForm} form
 */
export function getFilterError(form) {
  if ((form.afterTime && !form.afterDate) || (form.beforeTime && !form.beforeDate)) {
    return "A time needs a date.";
  }
  if ([form.afterDate, form.beforeDate].some((date) => date && !/^(19|2\d)\d\d-/.test(date))) {
    return "The year must be between 1900 and 2999.";
  }
  const { after, before } = parseFilterForm(form);
  return after && before && after >= before ? "From must be earlier than Until." : "";
}

/**
 * @param {FilterForm} form
 * @returns {FilterValues}
 */
export const parseFilterForm = (form) => ({
  camera: form.camera || null,
  after: parseLocalTime(form.afterDate, form.afterTime),
  before: parseLocalTime(form.beforeDate, form.beforeTime, true),
});

/**
 * The inverse of `parseFilterForm`.
 * @param {FilterValues} filters
 * @returns {FilterForm}
 */
export function buildFilterForm({ camera, after, before }) {
  const [afterDate, afterTime] = splitLocalTime(after, false);
  const [beforeDate, beforeTime] = splitLocalTime(before, true);
  return { camera: camera ?? "", afterDate, afterTime, beforeDate, beforeTime };
}

/**
 * @param {string | null} time
 * @param {boolean} isEnd
 */
function splitLocalTime(time, isEnd) {
  if (!time) return ["", ""];
  const instant = new Date(time);
  const local = new Date(instant.getTime() - instant.getTimezoneOffset() * 60_000);
  const clockTime = local.toISOString().slice(11, 16);
  const isMidnight = clockTime === "00:00";
  if (isEnd && isMidnight) local.setUTCDate(local.getUTCDate() - 1);
  return [local.toISOString().slice(0, 10), isMidnight ? "" : clockTime];
}
