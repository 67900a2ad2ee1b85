// The Live view: streams with their boxes, the watched people, and alerts.

import { clearAlerts, refreshLive, removeStream, setWatch } from "../actions/live.js";
import { renderVerdict } from "../components/cards.js";
import {
  renderButton,
  renderCheckbox,
  renderEmptyState,
  renderLine,
  renderViewHeader,
} from "../components/controls.js";
import { renderBox, renderStage } from "../components/stage.js";
import { buildUrl, postJson } from "../core/api.js";
import { getFieldValue, h } from "../core/dom.js";
import { formatCount, formatDateTime, joinDetails, TIME_ZONE } from "../core/format.js";
import { buildHash } from "../core/router.js";
import { state } from "../core/store.js";
import { closeDialog, openDialog, renderDialog } from "../dialogs/dialog.js";

const STATE_LABELS = {
  connecting: "Connecting…",
  connected: "Live",
  disconnected: "Reconnecting…",
  ended: "Ended",
  failed: "Failed",
};
const EXPIRY_LABELS = {
  "": "Until I remove them",
  "1h": "1 hour",
  "24h": "24 hours",
  "7d": "7 days",
  "30d": "30 days",
};
const BOX_LABELS = { match: "Match", possible: "Possible", no: null };

function openStreamDialog() {
  const expiryOptions = Object.entries(EXPIRY_LABELS).map(([value, label]) =>
    h("option", { value }, label),
  );
  openDialog((dialog) => {
    /** @param {HTMLFormElement} form */
    const onSubmit = async (form) => {
      const fields = ["url", "camera", "expire"].map((name) => [
        name,
        getFieldValue(form, name) || null,
      ]);
      await postJson("streams", Object.fromEntries(fields));
      closeDialog(dialog);
      await refreshLive();
    };
    return renderDialog(
      dialog,
      { title: "Add a stream", footer: h("button.primary", {}, "Add"), onSubmit },
      h(
        "label",
        {},
        "Address, or camera index",
        h("input", {
          name: "url",
          placeholder: "rtsp://…",
          required: true,
          autofocus: true,
          autocomplete: "off",
          spellcheck: "false",
        }),
      ),
      h(
        "div.form-grid",
        {},
        h(
          "label",
          {},
          "Camera (optional)",
          h("input", { name: "camera", maxlength: 200, autocomplete: "off" }),
        ),
        h("label", {}, "Keep its sightings", h("select", { name: "expire" }, expiryOptions)),
      ),
    );
  }, {});
}

/** @param {Stream} stream */
function renderStream(stream) {
  const frame = state.frames[stream.id];
  const isConnected = stream.state === "connected";
  const status = joinDetails(
    STATE_LABELS[stream.state],
    isConnected
      ? `${formatCount(frame?.people.length ?? stream.people, "person", "people")} in view`
      : stream.reason,
  );
  return h(
    "section.panel.stack.stream",
    { key: stream.id },
    h(
      "div.row.nowrap",
      {},
      h(
        "div.grow",
        {},
        h("h2.truncate", { title: stream.url }, stream.camera),
        h(
          "p.user-text",
          { class: stream.state === "failed" ? "text-error" : "text-muted" },
          status,
        ),
      ),
      renderButton("Remove", () => removeStream(stream), {
        class: "small",
        "aria-label": `Remove ${stream.camera}`,
      }),
    ),
    isConnected &&
      frame?.picture &&
      renderStage(frame, [
        h("img.frame", { src: frame.picture, alt: `The view of ${stream.camera}` }),
        frame.people.map(({ box_xyxy, verdict }) =>
          renderBox(
            verdict && verdict !== "no" ? `track-box ${verdict}` : "detection",
            box_xyxy,
            frame,
            verdict && BOX_LABELS[verdict],
          ),
        ),
      ]),
  );
}

/** @param {ReviewSummary} review */
function renderWatchOption({ id, title }) {
  const label = [
    h("img.avatar", { loading: "lazy", src: buildUrl(`reviews/${id}/image`), alt: "" }),
    h("span.truncate", { title }, title),
  ];
  const isWatched = state.watches.some((watch) => watch.review_id === id);
  return h(
    "li",
    { key: id },
    renderCheckbox(label, isWatched, (isChecked) => setWatch(id, isChecked)),
  );
}

/** @param {Alert} alert */
const renderAlert = (alert) =>
  h(
    "li.row.nowrap",
    { key: alert.id },
    h("img.avatar.large", { src: alert.picture, alt: "" }),
    h(
      "div.grow",
      {},
      h("div.row", {}, renderVerdict(alert)),
      h("div.truncate", {}, h("a", { href: buildHash("search", alert.review_id) }, alert.title)),
      renderLine(alert.camera, "text-muted text-small"),
      renderLine(formatDateTime(alert.timestamp), "text-muted text-small"),
    ),
  );

export function renderLiveView() {
  const { streams, alerts, reviews } = state;
  return [
    renderViewHeader(
      "Live",
      `Everyone who passes is added to the gallery. Times are in ${TIME_ZONE}.`,
      renderButton("Add a stream", openStreamDialog, { class: "primary" }),
    ),
    h(
      "div.sidebar-layout.reversed",
      {},
      streams.length
        ? h("div.stream-grid", {}, streams.map(renderStream))
        : renderEmptyState(
            "No streams",
            "Add a camera’s address to see who is in view, and to get alerts.",
          ),
      h(
        "aside.stack",
        {},
        h(
          "section.panel",
          { id: "alerts" },
          h(
            "div.row.justify-between",
            {},
            h("h2", {}, "Alerts"),
            alerts.length > 0 && renderButton("Clear", clearAlerts, { class: "small" }),
          ),
          !alerts.length && h("p.text-muted", {}, "No alerts."),
          h("ul.list.scrollable", {}, alerts.toReversed().map(renderAlert)),
        ),
        h(
          "section.panel",
          { id: "watches" },
          h("h2", {}, "Watch for"),
          !reviews.length &&
            h(
              "p.text-muted",
              {},
              h("a", { href: "#/search" }, "Search for a person"),
              " first, then tick them here.",
            ),
          h("ul.list.scrollable", {}, reviews.map(renderWatchOption)),
        ),
      ),
    ),
  ];
}
