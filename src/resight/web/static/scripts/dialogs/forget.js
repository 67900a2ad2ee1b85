// The dialog that shows everything that forgetting erases, and then erases it.

import { refreshGallery } from "../actions/gallery.js";
import { refreshJobs } from "../actions/jobs.js";
import { refreshLive } from "../actions/live.js";
import { renderEntryPicker } from "../components/entry-picker.js";
import { deleteResource, postJson } from "../core/api.js";
import { h } from "../core/dom.js";
import { formatSightings } from "../core/format.js";
import { catchErrors, showNotification } from "../core/notifications.js";
import { navigateTo } from "../core/router.js";
import { setState, state } from "../core/store.js";
import { closeAllDialogs, openDialog, renderDialog, updateDialog } from "./dialog.js";

/**
 * @typedef {{ person?: string, review_id?: string, ids?: number[], source_id?: string }} Target
 * @typedef {Dialog<{ title: string, target: Target, preview: ForgetPreview, ids: number[] }>} ForgetDialog
 */

export const openForgetDialog = catchErrors(
  async (/** @type {string} */ title, /** @type {Target} */ target) => {
    /** @type {ForgetPreview} */
    const preview = await postJson("forget/preview", target);
    openDialog(renderForgetDialog, {
      title,
      target,
      preview,
      ids: preview.entries.map(({ id }) => id),
    });
  },
);

/** @param {ForgetDialog} dialog */
async function submitForget({ data: { target, preview, ids } }) {
  const { forgotten } = await (target.source_id
    ? deleteResource(`sources/${target.source_id}`)
    : postJson("forget/confirm", { ...target, ids, person: preview.person }));
  closeAllDialogs();
  setState({ review: null, photo: null, alerts: [], people: null });
  if (target.person || target.review_id) navigateTo(state.route.view);
  showNotification(`Erased ${formatSightings(forgotten)}.`);
  await Promise.all([refreshGallery(), refreshJobs(), refreshLive()]);
}

/** @param {ForgetDialog} dialog */
function renderForgetDialog(dialog) {
  const { title, target, preview, ids } = dialog.data;
  /** @param {number[]} selectedIds */
  const selectIds = (selectedIds) => updateDialog(dialog, { ids: selectedIds });
  /** @type {(id: string, heading: string, entries: Entry[], isSelectable: boolean) => Child} */
  const renderSection = (id, heading, entries, isSelectable) =>
    entries.length > 0 &&
    h(
      "section.stack",
      { id },
      h("h3", {}, `${heading} (${entries.length})`),
      renderEntryPicker(entries, ids, isSelectable ? selectIds : undefined),
    );
  /** @type {(label: string, names: string[]) => Child} */
  const renderNames = (label, names) =>
    names.length > 0 && h("p.text-warning.user-text", {}, `${label}: ${names.join(", ")}.`);
  const label = target.source_id ? "Remove source" : `Forget ${formatSightings(ids.length)}`;
  return renderDialog(
    dialog,
    {
      title,
      isLarge: preview.entries.length + preview.possible.length > 10,
      footer: h("button.primary.danger", { disabled: !ids.length && !target.source_id }, label),
      onSubmit: () => submitForget(dialog),
    },
    h(
      "p.text-muted",
      {},
      "This erases from the gallery and cannot be undone. Your own photos and videos are not touched.",
    ),
    renderNames(
      "Reviews that are erased too",
      preview.reviews.map((review) => review.title),
    ),
    renderNames("Uploaded copies that are erased too", preview.uploads),
    renderSection("forget-entries", "To be erased", preview.entries, !target.source_id),
    renderSection(
      "forget-possible",
      "Possibly the same person: tick to erase",
      preview.possible,
      true,
    ),
    renderSection("forget-rejected", "Rejected, so they stay", preview.rejected, false),
  );
}
