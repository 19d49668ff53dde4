// @ts-check

/** @typedef {{name: string, status: "new" | "begun" | "done", doubt: ?number}} FrameEntry */

/**
 * The frames in the order to label them: the finished ones, then those begun, then the most doubtful. Those up to the
 * one on the screen keep the places that they had, so that going back always leads where it did.
 * @param {FrameEntry[]} frames
 * @param {string[]} earlier
 * @param {string} shown
 */
export function ordered(frames, earlier, shown) {
  const places = new Map(earlier.map((name, place) => [name, place]));
  /** @param {FrameEntry} frame */
  const placeOf = (frame) => places.get(frame.name) ?? earlier.length;
  /** @param {FrameEntry} frame */
  const rankOf = (frame) => {
    if (placeOf(frame) <= (places.get(shown) ?? -1)) return -4;
    return { done: -3, begun: -2, new: -(frame.doubt ?? 0) }[frame.status];
  };
  return [...frames].sort((first, second) => rankOf(first) - rankOf(second) || placeOf(first) - placeOf(second));
}
