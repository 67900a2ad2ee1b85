// The People view: the names in the gallery, and the entries of one name.

import { loadEntries, loadPeople, refreshGallery } from "../actions/gallery.js";
import { startReview } from "../actions/review.js";
import { buildEntryCard, renderCardGrid } from "../components/cards.js";
import {
  renderAvatar,
  renderButton,
  renderEmptyState,
  renderLine,
  renderLoadMore,
  renderViewHeader,
} from "../components/controls.js";
import { postJson } from "../core/api.js";
import { getInput, h } from "../core/dom.js";
import { formatSightings, joinDetails, TIME_ZONE } from "../core/format.js";
import { catchErrors } from "../core/notifications.js";
import { buildHash, navigateTo } from "../core/router.js";
import { setState, state } from "../core/store.js";
import { openConfirmation } from "../dialogs/dialog.js";
import { openForgetDialog } from "../dialogs/forget.js";
import { openRenameDialog } from "../dialogs/names.js";

const filterPeople = catchErrors((/** @type {Event} */ event) => {
  setState({ peopleQuery: getInput(event).value });
  return loadPeople();
});

const unnameEntry = catchErrors(async (/** @type {Entry} */ entry) => {
  await postJson("name", { ids: [entry.id], person: null });
  await refreshGallery();
});

/** @param {string} person */
function confirmNameRemoval(person) {
  const description = `The sightings of ${person} stay in the gallery, without a name.`;
  openConfirmation({ title: "Remove this name?", description, label: "Remove name" }, async () => {
    await postJson("people/rename", { person, new_name: null });
    navigateTo("people");
  });
}

/** @param {Person} person */
const renderPersonLink = ({ name, entries, cover_id }) =>
  h(
    "li",
    { key: name },
    h(
      "a.list-link",
      { href: buildHash("people", name), "aria-current": name === state.route.parameter },
      renderAvatar(cover_id),
      h(
        "div.grow",
        {},
        renderLine(name),
        renderLine(formatSightings(entries), "text-muted text-small"),
      ),
    ),
  );

/** @param {string} person */
function renderPerson(person) {
  const { entries } = state;
  const entryCount = state.people?.items.find(({ name }) => name === person)?.entries;
  const cards = (entries?.items ?? []).map((entry) =>
    buildEntryCard(entry, { label: "Unname", onClick: () => unnameEntry(entry) }),
  );
  return h(
    "section.stack",
    { id: "person" },
    h("a.back-link", { href: "#/people" }, "← All people"),
    entries && !cards.length
      ? renderEmptyState("No sightings", `Nothing in the gallery is named ${person}.`)
      : renderViewHeader(
          person,
          joinDetails(
            entryCount !== undefined && formatSightings(entryCount),
            `Times in ${TIME_ZONE}`,
          ),
          renderButton("Search for this person", () => startReview({ person }), {
            class: "primary",
          }),
          renderButton("Rename", () => openRenameDialog(person, false)),
          renderButton("Merge", () => openRenameDialog(person, true)),
          renderButton("Remove name", () => confirmNameRemoval(person)),
          renderButton("Forget", () => openForgetDialog(`Forget ${person}?`, { person }), {
            class: "danger",
          }),
        ),
    renderCardGrid(cards),
    renderLoadMore(entries, loadEntries),
  );
}

export function renderPeopleView() {
  const { people, peopleQuery, route } = state;
  if (
    people?.items.length === 0 &&
    !peopleQuery &&
    !route.parameter &&
    !document.activeElement?.matches("input")
  ) {
    return renderEmptyState(
      "Nobody has a name yet",
      "Name a person in a review, or name a group.",
      h("a", { href: "#/groups" }, "See who came by"),
    );
  }
  const label = "Find a name";
  return h(
    "div.sidebar-layout",
    { class: route.parameter && "has-detail" },
    h(
      "aside.panel.stack",
      {},
      h("h2", {}, "People"),
      h("input", {
        type: "search",
        "aria-label": label,
        placeholder: label,
        maxlength: 200,
        value: peopleQuery,
        oninput: filterPeople,
      }),
      people?.items.length === 0 && h("p.text-muted", { role: "status" }, "No name contains that."),
      h("ul.scrollable", { id: "people" }, people?.items.map(renderPersonLink)),
      renderLoadMore(people, loadPeople),
    ),
    route.parameter
      ? renderPerson(route.parameter)
      : h(
          "div.placeholder",
          {},
          renderEmptyState(
            "Choose a name",
            "See its sightings, search for the person, rename, merge or forget.",
          ),
        ),
  );
}
