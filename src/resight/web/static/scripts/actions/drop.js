// Files that are dropped or pasted anywhere on the page.

import { catchErrors } from "../core/notifications.js";
import { state } from "../core/store.js";
import { openAddDialog } from "../dialogs/add.js";
import { isVideoFile } from "./jobs.js";
import { loadPhoto } from "./photo.js";

/**
 * Search for a single image. Offer to add videos, and several images, to the gallery.
 * @param {File[]} files
 */
export function handleFiles(files) {
  if (!files.length) return;
  const isQuery = files.length === 1 && !isVideoFile(files[0]);
  if (isQuery && !state.dialogs.length) loadPhoto(files[0]);
  else openAddDialog(files);
}

/**
 * Return the dropped files, including those in dropped directories.
 * Call it synchronously from the drop handler: `dataTransfer` is empty afterwards.
 * @param {DataTransfer} dataTransfer
 */
async function collectDroppedFiles(dataTransfer) {
  const entries = [...dataTransfer.items].map((item) => item.webkitGetAsEntry());
  if (!entries.some((entry) => entry?.isDirectory)) return [...dataTransfer.files];
  /** @type {File[]} */
  const files = [];
  for (const entry of entries) {
    if (!entry || entry.name.startsWith(".")) continue;
    if (entry.isFile) {
      const fileEntry = /** @type {FileSystemFileEntry} */ (entry);
      files.push(await new Promise((resolve, reject) => fileEntry.file(resolve, reject)));
      continue;
    }
    const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
    const readEntries = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    let children;
    while ((children = await readEntries()).length) entries.push(...children);
  }
  return files;
}

export function initFileDrop() {
  const { classList } = document.body;
  document.addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    classList.add("dragging");
  });
  document.addEventListener("dragleave", () => classList.remove("dragging"));
  document.addEventListener(
    "drop",
    catchErrors(async (/** @type {DragEvent} */ event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      classList.remove("dragging");
      handleFiles(await collectDroppedFiles(event.dataTransfer));
    }),
  );
  document.addEventListener("paste", (event) =>
    handleFiles([...(event.clipboardData?.files ?? [])]),
  );
}
