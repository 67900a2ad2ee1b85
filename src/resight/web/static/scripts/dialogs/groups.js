// The dialogs that show a group's entries, and that split, merge and name groups.

import { refreshGallery } from "../actions/gallery.js";
import { renderButton } from "../components/controls.js";
import { renderEntryPicker } from "../components/entry-picker.js";
import { postJson } from "../core/api.js";
import { h } from "../core/dom.js";
import { formatSightings } from "../core/format.js";
import { catchErrors } from "../core/notifications.js";
import { closeDialog, openDialog, renderDialog, updateDialog } from "./dialog.js";
import { openForgetDialog } from "./forget.js";
import { renderNameField } from "./names.js";
import { openEntry } from "./viewer.js";

const MAX_LOOKUP_IDS = 1000;

/** @type {(groups: Group[], person?: string) => Promise<unknown>} */
const postMerge = (groups, person) =>
  postJson("groups/merge", { ids: groups.flatMap(({ ids }) => ids), person });

/** @param {Group[]} groups One group to name, or several to merge under one name. */
export function openGroupNameDialog(groups) {
  const names = [...new Set(groups.flatMap(({ person }) => person ?? []))];
  openDialog(
    (dialog) =>
      renderDialog(
        dialog,
        {
          title: groups.length > 1 ? "Choose the name of the merged group" : "Name this group",
          footer: h("button.primary", {}, "Save name"),
          async onSubmit() {
            await postMerge(groups, dialog.data.name.trim());
            closeDialog(dialog);
            await refreshGallery();
          },
        },
        renderNameField(dialog),
        renderEntryPicker(
          groups.map((group) => group.best_view),
          [],
        ),
      ),
    { name: names[0] ?? "", suggestions: names },
  );
}

export const mergeGroups = catchErrors(async (/** @type {Group[]} */ groups) => {
  if (new Set(groups.flatMap(({ person }) => person ?? [])).size > 1)
    return openGroupNameDialog(groups);
  await postMerge(groups);
  await refreshGallery();
});

export const openGroupDialog = catchErrors(async (/** @type {Group} */ group) => {
  /** @type {Entry[]} */
  const entries = [];
  for (let start = 0; start < group.ids.length; start += MAX_LOOKUP_IDS) {
    const ids = group.ids.slice(start, start + MAX_LOOKUP_IDS);
    entries.push(...(await postJson("entries/lookup", { ids })).entries);
  }
  openDialog(
    (dialog) => {
      const { ids } = dialog.data;
      const otherIds = group.ids.filter((id) => !ids.includes(id));
      const shownEntry = entries.find(({ id }) => id === ids.at(-1)) ?? group.best_view;
      const footer = [
        renderButton("Forget", () => openForgetDialog("Forget this group?", { ids: group.ids }), {
          class: "danger",
        }),
        renderButton(ids.length ? "Open ticked" : "Open best view", () => openEntry(shownEntry)),
        h("button.primary", { disabled: !ids.length || !otherIds.length }, "Split off ticked"),
      ];
      const onSubmit = async () => {
        await postJson("groups/split", { ids, other_ids: otherIds });
        closeDialog(dialog);
        await refreshGallery();
      };
      return renderDialog(
        dialog,
        {
          title: `${group.person ?? "Unnamed"}: ${formatSightings(entries.length)}`,
          isLarge: entries.length > 10,
          footer,
          onSubmit,
        },
        h("p.text-muted", {}, "Tick the sightings that show someone else, and split them off."),
        renderEntryPicker(entries, ids, (selectedIds) =>
          updateDialog(dialog, { ids: selectedIds }),
        ),
      );
    },
    { ids: /** @type {number[]} */ ([]) },
  );
});
