// The camera and time range filters.

import { getInput, h } from "../core/dom.js";
import { EMPTY_FILTER_FORM, getFilterError } from "../core/filters.js";
import { TIME_ZONE } from "../core/format.js";
import { state } from "../core/store.js";
import { renderButton } from "./controls.js";

/**
 * @param {FilterForm} form
 * @param {(form: FilterForm) => void} onChange
 */
export function renderFilterForm(form, onChange) {
  /** @param {keyof FilterForm} name */
  const bindField = (name) => ({
    name,
    value: form[name],
    onchange: (/** @type {Event} */ event) => onChange({ ...form, [name]: getInput(event).value }),
  });
  /** @type {(label: string, prefix: "after" | "before") => VNode} */
  const renderTimeFields = (label, prefix) =>
    h(
      "fieldset",
      {},
      h("legend", {}, label),
      h(
        "div.row.nowrap",
        {},
        h("input", { type: "date", "aria-label": `${label} date`, ...bindField(`${prefix}Date`) }),
        h("input", { type: "time", "aria-label": `${label} time`, ...bindField(`${prefix}Time`) }),
      ),
    );
  const cameras = new Set(["", ...Object.keys(state.overview?.cameras ?? {}), form.camera]);
  const options = [...cameras].map((camera) =>
    h("option", { key: camera, value: camera }, camera || "All cameras"),
  );
  const isActive = Object.values(form).some(Boolean);
  const fields = h(
    "div.filters",
    {},
    h("label", {}, "Camera", h("select", bindField("camera"), options)),
    renderTimeFields("From", "after"),
    renderTimeFields("Until", "before"),
    h("p.text-error", { role: "alert" }, getFilterError(form)),
    h(
      "div.row.justify-between",
      {},
      h("span.text-muted.text-small", {}, "A date alone is the whole day."),
      isActive &&
        renderButton("Clear filters", () => onChange(EMPTY_FILTER_FORM), { class: "small" }),
    ),
  );
  /** @param {HTMLDetailsElement} details In one column, an open form would hide the results. */
  const onMount = (details) => (details.open = matchMedia("(min-width: 861px)").matches);
  return h(
    "details.panel",
    { onMount },
    h(
      "summary",
      {},
      isActive ? "Filters (active)" : "Filters",
      h("span.text-muted.text-small", {}, ` · Times are in ${TIME_ZONE}`),
    ),
    fields,
  );
}
