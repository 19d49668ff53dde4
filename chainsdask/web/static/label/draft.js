// @ts-check
// The frame on the screen: its saved marks, with the edits that are still on their way.

import { History } from "../editing/history.js";
import { changesBetween } from "../editing/marks.js";
import { Outbox } from "../editing/outbox.js";

/**
 * @typedef {import("../editing/marks.js").Mark} Mark
 * @typedef {{name: string, marks: Mark[], proposals: Mark[], fault: string}} FrameView
 */

export class Draft {
  frame = "";
  /** @type {Mark[]} */
  proposals = [];
  history = new History();
  /** It grows with each save, so that an answer which was asked for before one can be known as stale. */
  saves = 0;
  /** @type {Mark[]} */
  #saved = [];
  #offered = "";

  /**
   * @param {(edit: {frame: string, changes: unknown, insist: boolean}) => Promise<FrameView>} save
   * @param {?Storage} storage
   * @param {string} project
   */
  constructor(save, storage, project) {
    /** @param {import("../editing/outbox.js").Pending} edit */
    const send = async ({ frame, changes, insist }) => {
      const view = await save({ frame, changes, insist });
      this.saves += 1;
      this.update(view);
    };
    this.outbox = new Outbox(send, storage, project);
  }

  get marks() {
    return this.outbox.applied(this.frame, this.#saved);
  }

  /** @param {FrameView} view */
  open(view) {
    this.frame = view.name;
    this.#offered = "";
    this.update(view);
  }

  /** Take what the server says, if it is of this frame. @param {FrameView} view */
  update(view) {
    if (view.name !== this.frame) return;
    this.#saved = view.marks;
    // The user may have swapped the proposals' individuals, which hearing the same again must not take back.
    const offered = JSON.stringify(view.proposals);
    if (offered !== this.#offered) this.proposals = view.proposals;
    this.#offered = offered;
  }

  /** @param {Mark[]} marks */
  replace(marks) {
    const edit = { frame: this.frame, changes: changesBetween(this.marks, marks) };
    if (!edit.changes.length) return;
    this.history.record(edit);
    this.make(edit);
  }

  /** @param {import("../editing/history.js").Edit} edit */
  make(edit) {
    this.outbox.add(edit);
    this.outbox.onChange();
  }
}
