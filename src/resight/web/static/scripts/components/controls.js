// Buttons, fields and other small elements that several views share.

import { getThumbnailUrl } from "../core/api.js";
import { getInput, h } from "../core/dom.js";
import { catchErrors } from "../core/notifications.js";

/**
 * A button that ignores the second click of a double-click, when another may be under the pointer.
 * `aria-disabled` disables it without removing the keyboard focus.
 * @param {Child} label
 * @param {() => unknown} onClick
 * @param {import("../core/dom.js").Props} [props]
 */
export function renderButton(label, onClick, props = {}) {
  /** @param {MouseEvent} event */
  const onclick = (event) => event.detail < 2 && !props["aria-disabled"] && onClick();
  return h("button", { type: "button", onclick, ...props }, label);
}

/**
 * One line of user-supplied text, or nothing if it is empty.
 * @param {string | null} text
 * @param {string} [className]
 */
export const renderLine = (text, className) =>
  text && h("div.truncate", { class: className, title: text }, text);

/** @type {(title: string, description: string, ...children: Child[]) => VNode} */
export const renderEmptyState = (title, description, ...children) =>
  h(
    "section.panel.empty-state",
    {},
    h("h2", {}, title),
    h("p.text-muted.user-text", {}, description),
    children,
  );

/** @type {(title: string, description: string, ...actions: Child[]) => VNode} */
export const renderViewHeader = (title, description, ...actions) =>
  h(
    "header.row.justify-between",
    {},
    h("div", {}, h("h1.user-text", {}, title), h("p.text-muted", { role: "status" }, description)),
    h("div.row", {}, actions),
  );

/** @type {(page: Page<unknown> | null, loadPage: (cursor: string) => unknown) => Child} */
export function renderLoadMore(page, loadPage) {
  const cursor = page?.nextCursor;
  return (
    cursor &&
    renderButton(
      "Show more",
      catchErrors(() => loadPage(cursor)),
      { class: "centered" },
    )
  );
}

/** @param {number | null} entryId */
export const renderAvatar = (entryId) =>
  entryId === null
    ? h("span.avatar")
    : h("img.avatar", { loading: "lazy", src: getThumbnailUrl(entryId), alt: "" });

/** @type {(label: Child, checked: boolean, onChange: (checked: boolean) => void) => VNode} */
export function renderCheckbox(label, checked, onChange) {
  /** @param {Event} event */
  const onchange = (event) => onChange(getInput(event).checked);
  return h("label.inline-label", {}, h("input", { type: "checkbox", checked, onchange }), label);
}

/**
 * A button that opens the file chooser.
 * @param {Child} label
 * @param {string} className
 * @param {(files: File[]) => void} onFiles
 */
export function renderFileButton(label, className, onFiles) {
  /** @param {Event} event */
  const onchange = (event) => {
    const input = getInput(event);
    onFiles([...(input.files ?? [])]);
    input.value = "";
  };
  /** @param {{ currentTarget: { nextSibling: HTMLElement } }} event */
  const onclick = (event) => event.currentTarget.nextSibling.click();
  return [
    h("button", { type: "button", class: className, onclick }, label),
    h("input", { type: "file", multiple: true, hidden: true, onchange }),
  ];
}

/** @type {(id: string, values: string[]) => VNode} */
export const renderDatalist = (id, values) =>
  h(
    "datalist",
    { id },
    values.map((value) => h("option", { value })),
  );

/**
 * Return a copy of `items` that includes or excludes `item`.
 * @type {<Item>(items: Item[], item: Item, isIncluded: boolean) => Item[]}
 */
export const setMembership = (items, item, isIncluded) => [
  ...items.filter((other) => other !== item),
  ...(isIncluded ? [item] : []),
];
