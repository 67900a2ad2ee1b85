// The dialog that adds files to the gallery, by upload or by path. Its labels apply to one add.

import { registerJob, uploadFiles } from "../actions/jobs.js";
import { renderDatalist, renderFileButton } from "../components/controls.js";
import { postJson } from "../core/api.js";
import { getFieldValue, h } from "../core/dom.js";
import { parseLocalTime } from "../core/filters.js";
import { formatCount, TIME_ZONE } from "../core/format.js";
import { state } from "../core/store.js";
import { closeDialog, openDialog, renderDialog, updateDialog } from "./dialog.js";

/** @typedef {Dialog<{ files: File[] }>} AddDialog */

const DETECT_OPTIONS = {
  "": "a crop or a scene: decide per image",
  false: "one person, cropped",
  true: "a whole scene",
};

/** @param {File[]} [files] */
export function openAddDialog(files = []) {
  const dialog = state.dialogs.find(({ render }) => render === renderAddDialog);
  if (dialog) updateDialog(dialog, { files });
  else openDialog(renderAddDialog, { files });
}

/** @type {(dialog: AddDialog, form: HTMLFormElement) => Promise<void>} */
async function submitFiles(dialog, form) {
  const [path, camera, date, time, detect] = ["path", "camera", "date", "time", "detect"].map(
    (name) => getFieldValue(form, name),
  );
  if (time && !date) throw new Error("A time needs a date.");
  const options = {
    ...(detect && { detect: detect === "true" }),
    reprocess: Boolean(getFieldValue(form, "reprocess")),
    camera: camera || null,
    time: parseLocalTime(date, time),
  };
  const { files } = dialog.data;
  const maxBytes = state.overview?.largest_video_upload ?? Infinity;
  const oversizedFile = files.find((file) => file.size > maxBytes);
  if (oversizedFile)
    throw new Error(`${oversizedFile.name} exceeds the upload limit. Add it by its path.`);
  if (files.length && state.upload)
    throw new Error("Another upload is running. Wait for it to end.");
  if (files.length) uploadFiles(files, options);
  else if (path) registerJob(await postJson("add-path", { path, must_exist: true, ...options }));
  else throw new Error("Choose the files to add.");
  closeDialog(dialog);
}

function renderPathField() {
  const { adds_by_path, add_from = [] } = state.overview ?? {};
  if (!adds_by_path) return null;
  const scope = add_from.length ? `in ${add_from.join(" or ")}` : "on the server's machine";
  return h(
    "label.user-text",
    {},
    `Or the path of a file or a folder ${scope}. It is not copied.`,
    h("input", { name: "path", autocomplete: "off", spellcheck: "false" }),
  );
}

/** @param {AddDialog} dialog */
function renderAddDialog(dialog) {
  const { files } = dialog.data;
  const selection = files.length === 1 ? files[0].name : formatCount(files.length, "file");
  const dropzoneLabel = [
    h("strong.user-text", {}, files.length ? selection : "Drop photos, videos or folders here"),
    h("span.text-muted", {}, files.length ? "Click to choose others" : "or click to choose files"),
  ];
  const detectOptions = Object.entries(DETECT_OPTIONS).map(([value, label]) =>
    h("option", { value }, label),
  );
  return renderDialog(
    dialog,
    {
      title: "Add to the gallery",
      footer: h("button.primary", { autofocus: files.length > 0 }, "Add"),
      onSubmit: (form) => submitFiles(dialog, form),
    },
    renderFileButton(dropzoneLabel, "dropzone", (chosenFiles) =>
      updateDialog(dialog, { files: chosenFiles }),
    ),
    !files.length && renderPathField(),
    h(
      "div.form-grid",
      {},
      h(
        "label",
        {},
        "Camera (optional)",
        h("input", { name: "camera", list: "cameras", maxlength: 200, autocomplete: "off" }),
      ),
      h(
        "fieldset.time-fields",
        {},
        h("legend", {}, `Recorded at (optional, ${TIME_ZONE})`),
        h(
          "div.row.nowrap",
          {},
          h("input", {
            name: "date",
            type: "date",
            max: "2999-12-31",
            "aria-label": "Date of recording",
          }),
          h("input", { name: "time", type: "time", "aria-label": "Time of recording" }),
        ),
      ),
    ),
    h("label", {}, "Each photo shows", h("select", { name: "detect" }, detectOptions)),
    h(
      "label.inline-label",
      {},
      h("input", { type: "checkbox", name: "reprocess" }),
      "Reprocess files that are already in the gallery",
    ),
    renderDatalist("cameras", Object.keys(state.overview?.cameras ?? {})),
  );
}
