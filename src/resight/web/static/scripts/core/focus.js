// Keyboard focus: its preservation across renders, and arrow-key navigation between cards.

import { findElement } from "./dom.js";

/** @param {string} selector */
const findElements = (selector) =>
  /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);

/**
 * Focus `element`, and scroll to it only for a keyboard user.
 * @param {HTMLElement | null | undefined} element
 */
export function moveFocus(element) {
  element?.focus({ preventScroll: true });
  if (element?.matches(":focus-visible:not(main)")) element.scrollIntoView({ block: "nearest" });
}

/** Focus the first card, or else the view, after the pending render. */
export function focusFirstCard() {
  queueMicrotask(() => moveFocus(findElement("main .card button") ?? findElement("main")));
}

/**
 * Return a function that restores the focus after a render: to the same element, the same entry's
 * card, or the card that took its index.
 */
export function saveFocus() {
  const element = /** @type {HTMLElement} */ (document.activeElement);
  if (!element?.closest("#app")) return () => {};
  const card = /** @type {HTMLElement | null} */ (element.closest(".card"));
  const cardIndex = card ? findElements(".card").indexOf(card) : -1;
  const { top } = element.getBoundingClientRect();
  return () => {
    if (element.isConnected) {
      const hasMoved = card && element.getBoundingClientRect().top !== top;
      if (hasMoved || document.activeElement === document.body) moveFocus(element);
      return;
    }
    const cards = card ? findElements(".card:not(.rejected)") : [];
    const target =
      cards.find(({ dataset }) => dataset.id === card?.dataset.id) ??
      cards[cardIndex] ??
      cards.at(-1);
    moveFocus(target?.querySelector("button") ?? findElement("main"));
  };
}

/**
 * Move the focus from `current` to its neighbor on screen in the direction of an arrow key.
 * @param {KeyboardEvent} event
 * @param {HTMLElement} current
 * @param {string} selector Matches the candidates, in reading order.
 */
export function handleArrowKey(event, current, selector) {
  if (!event.key.startsWith("Arrow") || event.altKey || event.metaKey) return;
  event.preventDefault();
  const elements = findElements(selector);
  const index = elements.indexOf(current);
  const isForward = event.key === "ArrowRight" || event.key === "ArrowDown";
  let candidates = isForward ? elements.slice(index + 1) : elements.slice(0, index).reverse();
  if (event.key === "ArrowUp" || event.key === "ArrowDown") {
    /** @type {(element: HTMLElement, side: "top" | "left") => number} */
    const getDistance = (element, side) =>
      Math.round(
        Math.abs(element.getBoundingClientRect()[side] - current.getBoundingClientRect()[side]),
      );
    candidates = candidates
      .filter((element) => getDistance(element, "top") > 0)
      .sort(
        (a, b) =>
          getDistance(a, "top") - getDistance(b, "top") ||
          getDistance(a, "left") - getDistance(b, "left"),
      );
  }
  const [target] = candidates;
  (target?.querySelector("button") ?? target)?.focus();
}
