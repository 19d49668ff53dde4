// @ts-check

import { reversed } from "./marks.js";

/** @typedef {{frame: string, changes: import("./marks.js").Change[]}} Edit */

/** Undo and redo, across frames. Each gives the edit to make, so that it is saved and checked like any other. */
export class History {
  /** @type {Edit[]} */
  done = [];
  /** @type {Edit[]} */
  undone = [];

  /** @param {Edit} edit */
  record(edit) {
    this.done.push(edit);
    this.undone = [];
  }

  /** @returns {?Edit} */
  undo() {
    const edit = this.done.pop();
    if (!edit) return null;
    this.undone.push(edit);
    return { frame: edit.frame, changes: reversed(edit.changes) };
  }

  /** @returns {?Edit} */
  redo() {
    const edit = this.undone.pop();
    if (edit) this.done.push(edit);
    return edit ?? null;
  }
}
