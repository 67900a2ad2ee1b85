// An image or video with boxes over it, and pointer and keyboard selection of a box.

import { h } from "../core/dom.js";
import { setState, state } from "../core/store.js";
import { renderButton } from "./controls.js";

const MIN_DRAG_DISTANCE_PX = 6; // In CSS pixels. A shorter drag is a click.
const KEY_STEP_FRACTION = 0.02; // Of the image's width or height.
/** @type {Record<string, Point>} */
const KEY_DIRECTIONS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

/**
 * @typedef {object} Selector
 * @property {Box | null} box The current selection.
 * @property {Box[]} detections
 * @property {(point: Point) => unknown} onPoint
 * @property {(box: Box) => unknown} onBox
 */

/** @type {PointerEvent | null} */
let pointerDownEvent = null;

/** @type {(value: number, min: number, max: number) => number} */
const clampValue = (value, min, max) => Math.min(Math.max(value, min), max);

/** @type {(box: Box, size: Size) => Record<string, string>} */
export const getBoxStyle = ([left, top, right, bottom], { width, height }) => ({
  left: `${(100 * left) / width}%`,
  top: `${(100 * top) / height}%`,
  width: `${(100 * (right - left)) / width}%`,
  height: `${(100 * (bottom - top)) / height}%`,
});

/** @type {(className: string, box: Box, size: Size, label?: string | null) => VNode} */
export const renderBox = (className, box, size, label) =>
  h(
    "div.overlay",
    { class: className, style: getBoxStyle(box, size) },
    label && h("span.box-label.truncate", {}, label),
  );

/**
 * @param {Size} size Of the image, in the pixels that boxes use.
 * @param {Child} content The image or video, and its overlays.
 * @param {Selector} [selector] Makes the stage interactive.
 */
export function renderStage(size, content, selector) {
  const style = { "--aspect-ratio": size.width / size.height };
  if (!selector) return h("div.stage-container", {}, h("div.stage", { style }, content));
  const selection = state.draftBox ?? selector.box;
  const detectionButtons = selector.detections.map((box, index) =>
    renderButton(null, () => selector.onBox(box), {
      class: "overlay detection",
      style: getBoxStyle(box, size),
      "aria-label": `Person ${index + 1} of ${selector.detections.length}`,
    }),
  );
  const props = {
    class: state.isTouchDrawing && "drawing",
    style,
    tabindex: 0,
    role: "group",
    "aria-label":
      "Image. Arrow keys move the box, Shift and arrow keys resize it, Enter applies it.",
    ...createPointerHandlers(size, selector),
    ...createKeyHandlers(size, selector),
  };
  return h(
    "div.stage-container",
    {},
    h(
      "div.stage.clickable",
      props,
      content,
      detectionButtons,
      selection && renderBox("selection", selection, size),
    ),
  );
}

/** On a touch screen a swipe scrolls, so drawing a box has to be switched on. */
export const renderDrawToggle = () =>
  matchMedia("(any-pointer: coarse)").matches &&
  renderButton("Draw a box", () => setState({ isTouchDrawing: !state.isTouchDrawing }), {
    class: state.isTouchDrawing ? "small primary" : "small",
    "aria-pressed": state.isTouchDrawing,
  });

/** @type {(size: Size, selector: Selector) => Record<string, (event: PointerEvent) => void>} */
function createPointerHandlers({ width, height }, selector) {
  /** @type {(event: PointerEvent, stage: EventTarget | null) => Point} */
  const getImagePoint = (event, stage) => {
    const bounds = /** @type {HTMLElement} */ (stage).getBoundingClientRect();
    return [
      Math.round(clampValue((event.clientX - bounds.left) / bounds.width, 0, 1) * width),
      Math.round(clampValue((event.clientY - bounds.top) / bounds.height, 0, 1) * height),
    ];
  };
  /** @type {(start: PointerEvent, end: PointerEvent) => Box | null} Null for a click. */
  const getDragBox = (start, end) => {
    const distance = Math.hypot(end.clientX - start.clientX, end.clientY - start.clientY);
    if (distance < MIN_DRAG_DISTANCE_PX) return null;
    const [[ax, ay], [bx, by]] = [start, end].map((event) =>
      getImagePoint(event, end.currentTarget),
    );
    return [Math.min(ax, bx), Math.min(ay, by), Math.max(ax, bx), Math.max(ay, by)];
  };
  /** @param {PointerEvent} event */
  const canDraw = (event) => event.pointerType !== "touch" || state.isTouchDrawing;
  const endDrag = () => {
    pointerDownEvent = null;
    setState({ draftBox: null });
  };
  return {
    onpointerdown(event) {
      if (event.button !== 0) return;
      pointerDownEvent = event;
      /** @type {HTMLElement} */ (event.currentTarget).setPointerCapture(event.pointerId);
    },
    onpointermove(event) {
      if (pointerDownEvent && canDraw(event))
        setState({ draftBox: getDragBox(pointerDownEvent, event) });
    },
    onpointerup(event) {
      if (!pointerDownEvent) return;
      const box = canDraw(event) ? getDragBox(pointerDownEvent, event) : null;
      endDrag();
      if (!box) selector.onPoint(getImagePoint(event, event.currentTarget));
      else if (box[0] < box[2] && box[1] < box[3]) {
        setState({ isTouchDrawing: false });
        selector.onBox(box);
      }
    },
    onpointercancel: endDrag,
  };
}

/** @type {(size: Size, selector: Selector) => Record<string, (event: KeyboardEvent) => void>} */
function createKeyHandlers({ width, height }, selector) {
  return {
    onkeydown(event) {
      if (event.target !== event.currentTarget) return;
      const { draftBox } = state;
      if (event.key === "Enter" && draftBox) {
        setState({ draftBox: null });
        selector.onBox(draftBox);
      }
      if (!KEY_DIRECTIONS[event.key]) return;
      event.preventDefault();
      const [left, top, right, bottom] = draftBox ?? selector.box ?? [0, 0, width, height];
      const dx = KEY_DIRECTIONS[event.key][0] * Math.ceil(KEY_STEP_FRACTION * width);
      const dy = KEY_DIRECTIONS[event.key][1] * Math.ceil(KEY_STEP_FRACTION * height);
      const [x, y] = [clampValue(dx, -left, width - right), clampValue(dy, -top, height - bottom)];
      setState({
        draftBox: event.shiftKey
          ? [
              left,
              top,
              clampValue(right + dx, left + 1, width),
              clampValue(bottom + dy, top + 1, height),
            ]
          : [left + x, top + y, right + x, bottom + y],
      });
    },
    onblur: () => state.draftBox && setState({ draftBox: null }),
  };
}
