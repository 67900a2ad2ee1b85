// The dialog that shows the query and one hit side by side, with their heat maps.

import { markHit } from "../actions/review.js";
import { renderVerdict } from "../components/cards.js";
import { renderButton } from "../components/controls.js";
import { getResource } from "../core/api.js";
import { h } from "../core/dom.js";
import { formatDateTime, formatScore } from "../core/format.js";
import { catchErrors } from "../core/notifications.js";
import { state } from "../core/store.js";
import { closeDialog, openDialog, renderDialog } from "./dialog.js";

const CAPTIONS = {
  query: "The query",
  match: "The hit",
  query_heat: "The query’s heat map",
  match_heat: "The hit’s heat map",
};

export const openComparison = catchErrors(async (/** @type {Hit} */ hit) => {
  const explanation = await getResource(`reviews/${state.review?.id}/explain`, {
    entry_id: hit.id,
  });
  const isRefined = Math.abs(explanation.score - hit.score) >= 0.01;
  const metadata = Object.entries({
    Reason: hit.reason,
    "This pair alone": isRefined && formatScore(explanation.score),
    Name: hit.person,
    Camera: hit.camera,
    Time: formatDateTime(hit.timestamp),
    File: hit.path ?? hit.source_name,
  }).map(([term, value]) => value && [h("dt", {}, term), h("dd.user-text", {}, value)]);
  const figures = Object.entries(CAPTIONS).map(([field, caption]) =>
    h(
      "figure",
      {},
      h("img", { src: explanation[field], alt: caption }),
      h("figcaption", {}, caption),
    ),
  );
  openDialog((dialog) => {
    /** @param {Mark | null} mark */
    const submitMark = (mark) => {
      closeDialog(dialog);
      markHit(hit, mark);
    };
    const footer = [
      renderButton("Reject", () => submitMark("rejected")),
      hit.mark === "confirmed"
        ? renderButton("Remove confirmation", () => submitMark(null))
        : renderButton("Confirm", () => submitMark("confirmed"), { class: "primary" }),
    ];
    return renderDialog(
      dialog,
      { title: "Side by side", footer, isLarge: true },
      h("div.comparison-grid", {}, figures),
      h(
        "div.row",
        {},
        renderVerdict(hit),
        h(
          "span.text-muted",
          {},
          "Red regions raise the score, blue ones lower it, and grey ones do not count.",
        ),
      ),
      h("dl", {}, metadata),
    );
  }, {});
});
