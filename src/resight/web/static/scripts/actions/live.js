// Live streams, watches and alerts.

import { deleteResource, getResource, postJson } from "../core/api.js";
import { catchErrors, showNotification } from "../core/notifications.js";
import { setState, state } from "../core/store.js";

let hasLoadedAlerts = false;

export async function refreshLive() {
  const lastAlertId = state.alerts.at(-1)?.id ?? 0;
  const [{ streams }, { watches }, response] = await Promise.all([
    getResource("streams"),
    getResource("watches"),
    getResource("alerts", { after_id: lastAlertId }),
  ]);
  // A concurrent call may have appended some of them.
  const newAlerts = /** @type {Alert[]} */ (response.alerts).filter(
    ({ id }) => id > (state.alerts.at(-1)?.id ?? 0),
  );
  const alerts = [...state.alerts, ...newAlerts].slice(-200);
  setState({ streams, watches, alerts });
  if (state.route.view === "live") setState({ lastSeenAlertId: alerts.at(-1)?.id ?? 0 });
  const alert = newAlerts.at(-1);
  if (alert && hasLoadedAlerts) {
    const verdict = alert.verdict === "match" ? "Match" : "Possible match";
    showNotification(`${verdict} for ${alert.title} on ${alert.camera}.`);
  }
  hasLoadedAlerts = true;
}

export async function refreshFrames() {
  const streams = state.streams.filter((stream) => stream.state === "connected");
  const frames = await Promise.all(
    streams.map(async ({ id }) => [id, await getResource(`streams/${id}/frame`)]),
  );
  setState({ frames: Object.fromEntries(frames) });
}

export const removeStream = catchErrors(async (/** @type {Stream} */ stream) => {
  await deleteResource(`streams/${stream.id}`);
  await refreshLive();
});

export const setWatch = catchErrors(
  async (/** @type {string} */ reviewId, /** @type {boolean} */ isWatched) => {
    await (isWatched
      ? postJson("watches", { review_id: reviewId })
      : deleteResource(`watches/${reviewId}`));
    await refreshLive();
    if (isWatched && !state.streams.length) showNotification("Watching. Add a stream under Live.");
  },
);

export const clearAlerts = catchErrors(async () => {
  await deleteResource("alerts");
  setState({ alerts: [] });
});
