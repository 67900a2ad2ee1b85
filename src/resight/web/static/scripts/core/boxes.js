// Bounding box geometry.

const MIN_SAME_PERSON_OVERLAP = 0.5; // Of the smaller box's area.
const UNTRACKED_BOX_DURATION_S = 0.5;

/** @param {Box} box */
const computeArea = ([left, top, right, bottom]) =>
  Math.max(0, right - left) * Math.max(0, bottom - top);

/** @type {(a: Box, b: Box) => number} */
const computeIntersection = (a, b) =>
  computeArea(a.map((value, index) => (index < 2 ? Math.max : Math.min)(value, b[index])));

/** @type {(a: Box, b: Box) => number} */
const computeIou = (a, b) =>
  computeIntersection(a, b) / (computeArea(a) + computeArea(b) - computeIntersection(a, b));

/** @type {(box: Box, point: Point) => boolean} */
export const containsPoint = ([left, top, right, bottom], [x, y]) =>
  left <= x && x <= right && top <= y && y <= bottom;

/** @type {(boxes: Box[], point: Point) => Box | undefined} */
export const findSmallestBoxAt = (boxes, point) =>
  boxes
    .filter((box) => containsPoint(box, point))
    .sort((a, b) => computeArea(a) - computeArea(b))[0];

/**
 * Return whether two selections in one image show the same person: they overlap, and they fit
 * the same detection best. Null is the whole image, which is ambiguous if it has several people.
 * @param {Box | null} a
 * @param {Box | null} b
 * @param {Box[]} detections
 */
export function isSamePerson(a, b, detections) {
  if (!a || !b) return a === b || detections.length < 2;
  /** @param {Box} box */
  const findDetection = (box) =>
    detections.toSorted((first, second) => computeIou(second, box) - computeIou(first, box))[0];
  const overlap = computeIntersection(a, b) / Math.min(computeArea(a), computeArea(b));
  return overlap >= MIN_SAME_PERSON_OVERLAP && findDetection(a) === findDetection(b);
}

/**
 * Return the box of `track` at `timeSeconds`, or null outside the track.
 * @param {Track} track
 * @param {number} timeSeconds
 */
export function interpolateBox({ trajectory, box_xyxy, box_time_s }, timeSeconds) {
  if (!trajectory.length) {
    return Math.abs(timeSeconds - (box_time_s ?? 0)) <= UNTRACKED_BOX_DURATION_S ? box_xyxy : null;
  }
  const index = trajectory.findLastIndex(([time]) => time <= timeSeconds);
  const [previousTime, ...previousBox] = trajectory[Math.max(index, 0)];
  if (index < 0 || index === trajectory.length - 1) {
    return Math.abs(timeSeconds - previousTime) <= UNTRACKED_BOX_DURATION_S / 2
      ? previousBox
      : null;
  }
  const [nextTime, ...nextBox] = trajectory[index + 1];
  const fraction = (timeSeconds - previousTime) / (nextTime - previousTime);
  return previousBox.map((value, axis) => value + fraction * (nextBox[axis] - value));
}
