// Thumbnails with checkboxes, for choosing the entries that a dialog acts on.

import { getThumbnailUrl } from "../core/api.js";
import { getInput, h } from "../core/dom.js";
import { formatClockTime, formatDateTime, joinDetails } from "../core/format.js";
import { renderVerdict } from "./cards.js";
import { renderLine, setMembership } from "./controls.js";

/**
 * @param {Entry[]} entries
 * @param {number[]} selectedIds
 * @param {(selectedIds: number[]) => void} [onChange] Without it, there are no checkboxes.
 */
export function renderEntryPicker(entries, selectedIds, onChange) {
  const selected = new Set(selectedIds);
  /** @param {Entry} entry */
  const renderOption = (entry) => {
    const title = joinDetails(
      entry.person,
      entry.source_name,
      entry.camera,
      formatDateTime(entry.timestamp),
    );
    /** @param {Event} event */
    const onchange = (event) =>
      onChange?.(setMembership(selectedIds, entry.id, getInput(event).checked));
    return h(
      "label",
      { key: entry.id, title, "data-id": entry.id },
      onChange &&
        h("input", {
          type: "checkbox",
          "aria-label": title,
          checked: selected.has(entry.id),
          onchange,
        }),
      h("img", { loading: "lazy", src: getThumbnailUrl(entry.id), alt: "" }),
      entry.verdict && renderVerdict(entry),
      renderLine(entry.person, "person-name"),
      renderLine(entry.source_name),
      entry.timestamp !== null && renderLine(formatClockTime(entry.timestamp)),
    );
  };
  return h("div.entry-picker", {}, entries.map(renderOption));
}
