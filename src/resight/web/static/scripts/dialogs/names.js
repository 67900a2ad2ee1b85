// The dialogs that name a review's hits, and that rename or merge people.

import { refreshGallery } from "../actions/gallery.js";
import { updateReview } from "../actions/review.js";
import { renderCheckbox, renderDatalist } from "../components/controls.js";
import { renderEntryPicker } from "../components/entry-picker.js";
import { createSignalFactory, getResource, postJson } from "../core/api.js";
import { getInput, h } from "../core/dom.js";
import { formatSightings } from "../core/format.js";
import { showNotification } from "../core/notifications.js";
import { navigateTo } from "../core/router.js";
import { closeDialog, openDialog, renderDialog, updateDialog } from "./dialog.js";

/** @typedef {{ name: string, suggestions: string[] }} NameData */

const renewSuggestionSignal = createSignalFactory();

/**
 * A text field for `dialog.data.name` that suggests existing names.
 * @param {Dialog<NameData>} dialog
 * @param {string} [label]
 */
export function renderNameField(dialog, label = "Name") {
  const { name, suggestions } = dialog.data;
  /** @param {Event} event */
  const oninput = (event) => {
    const { value } = getInput(event);
    updateDialog(dialog, { name: value });
    getResource("people", { q: value.trim() || null, limit: 20 }, renewSuggestionSignal()).then(
      (/** @type {{ people: Person[] }} */ { people }) =>
        updateDialog(dialog, { suggestions: people.map((person) => person.name) }),
      () => {}, // The field works without suggestions.
    );
  };
  const list = `names-${dialog.id}`;
  const props = { name: "person", value: name, list, oninput, maxlength: 200, autocomplete: "off" };
  return [
    h(
      "label",
      {},
      label,
      h("input", { ...props, autofocus: true, required: true, pattern: ".*\\S.*" }),
    ),
    renderDatalist(list, suggestions),
  ];
}

/** @type {(person: string, isMerge: boolean) => void} */
export function openRenameDialog(person, isMerge) {
  /** @type {NameData} */
  const data = { name: isMerge ? "" : person, suggestions: [] };
  openDialog((dialog) => {
    const name = dialog.data.name.trim();
    const isExistingName = name !== person && dialog.data.suggestions.includes(name);
    const onSubmit = async () => {
      await postJson("people/rename", { person, new_name: name });
      closeDialog(dialog);
      navigateTo("people", name);
    };
    return renderDialog(
      dialog,
      {
        title: `${isMerge ? "Merge" : "Rename"} ${person}`,
        footer: h(
          "button.primary",
          { disabled: isMerge && !isExistingName },
          isMerge || isExistingName ? "Merge" : "Rename",
        ),
        onSubmit,
      },
      renderNameField(dialog, isMerge ? "Into the existing name" : "New name"),
      isExistingName &&
        h("p.text-warning.user-text", {}, `All sightings of both become one person, ${name}.`),
    );
  }, data);
}

/** @param {Review} review */
export function openNameDialog(review) {
  /** @param {Entry} entry */
  const findHit = (entry) => review.hits.find((hit) => hit.ids.includes(entry.id));
  /** @type {Entry[]} */
  const entries = [
    ...review.confirmed.filter((entry) => !findHit(entry)),
    ...review.hits.filter((hit) => hit.verdict !== "no" || hit.mark === "confirmed"),
  ];
  const selectedEntries = review.confirmed.length
    ? review.confirmed.map((entry) => findHit(entry) ?? entry)
    : entries.filter((entry) => entry.verdict === "match");
  const oldName = review.person ?? selectedEntries.find((entry) => entry.person)?.person ?? "";
  const data = {
    name: oldName,
    suggestions: /** @type {string[]} */ ([]),
    ids: selectedEntries.map(({ id }) => id),
    renamesAll: true,
  };
  openDialog((dialog) => {
    const { ids, renamesAll } = dialog.data;
    const name = dialog.data.name.trim();
    const tickedEntries = entries.filter(({ id }) => ids.includes(id));
    const isRename = name !== oldName && tickedEntries.some(({ person }) => person === oldName);
    const onSubmit = async () => {
      if (isRename && renamesAll)
        await postJson("people/rename", { person: oldName, new_name: name });
      const entryIds = tickedEntries.flatMap((entry) => entry.ids ?? entry.id);
      const { named } = await postJson("name", { ids: entryIds, person: name });
      await updateReview("filters");
      closeDialog(dialog);
      showNotification(`Named ${formatSightings(named)}.`);
      await refreshGallery();
    };
    return renderDialog(
      dialog,
      {
        title: "Name this person",
        isLarge: entries.length > 10,
        footer: h("button.primary", { disabled: !ids.length }, "Save name"),
        onSubmit,
      },
      renderNameField(dialog),
      isRename &&
        renderCheckbox(
          h("span.user-text", {}, `Also rename all other sightings of ${oldName}`),
          renamesAll,
          (isChecked) => updateDialog(dialog, { renamesAll: isChecked }),
        ),
      h(
        "p.text-muted",
        {},
        entries.length ? "The ticked sightings get the name." : "Confirm a hit first.",
      ),
      renderEntryPicker(entries, ids, (selectedIds) => updateDialog(dialog, { ids: selectedIds })),
    );
  }, data);
}
