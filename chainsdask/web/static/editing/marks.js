// @ts-check
// A frame's labels, and changes to them, as io/labelling/marks.py has them.

/**
 * A point or a box. With no place, the part is hidden or, with no name, the frame has no object.
 * @typedef {{name: string, individual: string, x: ?number, y: ?number, width: ?number, height: ?number}} Mark
 * @typedef {{before: ?Mark, after: ?Mark}} Change
 */

/** @param {Partial<Mark>} fields @returns {Mark} */
export function markOf({ name = "", individual = "", x = null, y = null, width = null, height = null }) {
  return { name, individual, x, y, width, height };
}

/** @param {Mark} mark */
export const isPlaced = (mark) => mark.x !== null;

/** A frame has one mark in each slot. A part has one place, but there may be any number of boxes. @param {Mark} mark */
export function slotOf(mark) {
  const box = mark.width === null ? [] : [mark.x, mark.y, mark.width, mark.height];
  return JSON.stringify([mark.individual, mark.name, ...box]);
}

/** @param {Mark[]} marks */
export const bySlot = (marks) => new Map(marks.map((mark) => [slotOf(mark), mark]));

/** @param {Mark[]} marks @param {Change[]} changes */
export function changed(marks, changes) {
  const slots = bySlot(marks);
  for (const { before, after } of changes) {
    if (before) slots.delete(slotOf(before));
    if (after) slots.set(slotOf(after), after);
  }
  return [...slots.values()];
}

/** The changes that lead from one set of marks to another. @param {Mark[]} old @param {Mark[]} fresh */
export function changesBetween(old, fresh) {
  const before = bySlot(old);
  const after = bySlot(fresh);
  const slots = [...new Set([...before.keys(), ...after.keys()])];
  const changes = slots.map((slot) => ({ before: before.get(slot) ?? null, after: after.get(slot) ?? null }));
  return changes.filter(({ before, after }) => !before || !after || before.x !== after.x || before.y !== after.y);
}

/** @param {Change[]} changes @returns {Change[]} */
export function reversed(changes) {
  return changes.map(({ before, after }) => ({ before: after, after: before })).reverse();
}

/** With the marks of two individuals exchanged. @param {Mark[]} marks @param {string} first @param {string} second */
export function swapped(marks, first, second) {
  const others = new Map([
    [first, second],
    [second, first],
  ]);
  return marks.map((mark) => ({ ...mark, individual: others.get(mark.individual) ?? mark.individual }));
}
