// @ts-check
// Edits on their way to the disk. Each is in the browser's storage from before it is sent until the server has saved
// it, so it outlives this tab and the server. The next tab on the project sends what was left.

import { changed } from "./marks.js";

/**
 * @typedef {import("./history.js").Edit & {id: string, insist: boolean}} Pending
 * @typedef {{message: string, isConflict?: boolean, isGone?: boolean}} Fault
 */

export class Outbox {
  /** @type {Pending[]} */
  pending = [];
  /** Why some of them were refused when they were last sent. @type {Map<Pending, Fault>} */
  faults = new Map();
  /** Whether all that are pending would outlive the tab. */
  isStored = true;
  onChange = () => {};
  #isSending = false;
  #lastTime = 0;

  /**
   * @param {(edit: Pending) => Promise<void>} send
   * @param {?Storage} storage
   * @param {string} project
   */
  constructor(send, storage, project) {
    this.send = send;
    this.storage = storage;
    this.prefix = `unsaved ${JSON.stringify(project)} `;
    const keys = Array.from({ length: storage?.length ?? 0 }, (_, position) => storage?.key(position) ?? "");
    for (const key of keys.filter((key) => key.startsWith(this.prefix)).sort()) {
      const text = storage?.getItem(key);
      if (text) this.pending.push(JSON.parse(text));
    }
  }

  /** @param {import("./history.js").Edit} edit */
  add({ frame, changes }) {
    this.#lastTime = Math.max(Date.now(), this.#lastTime + 1); // Their names keep them in order.
    const pending = { id: `${this.#lastTime} ${Math.random()}`, frame, changes, insist: false };
    this.isStored ||= !this.pending.length;
    this.pending.push(pending);
    try {
      /** @type {Storage} */ (this.storage).setItem(this.prefix + pending.id, JSON.stringify(pending));
    } catch {
      this.isStored = false;
    }
    return this.flush();
  }

  /** A frame's marks as the user has left them. @param {string} frame @param {import("./marks.js").Mark[]} saved */
  applied(frame, saved) {
    const changes = this.pending.filter((edit) => edit.frame === frame).flatMap((edit) => edit.changes);
    return changed(saved, changes);
  }

  /** Send each once, in order. One that is refused holds up only the later edits of its own frame. */
  async flush() {
    if (this.#isSending) return;
    this.#isSending = true;
    const heldUp = new Set();
    for (;;) {
      const edit = this.pending.find(({ frame }) => !heldUp.has(frame));
      if (!edit) break;
      if (!this.faults.get(edit)?.isConflict) await this.#try(edit);
      if (this.faults.has(edit)) heldUp.add(edit.frame);
    }
    this.#isSending = false;
  }

  /** Save the user's edits of a frame over someone else's. @param {string} frame */
  insist(frame) {
    for (const edit of this.pending.filter((edit) => edit.frame === frame)) {
      edit.insist = true;
      this.faults.delete(edit);
    }
    return this.flush();
  }

  /** Give up one edit. @param {Pending} edit */
  forget(edit) {
    this.pending = this.pending.filter((other) => other !== edit);
    this.faults.delete(edit);
    this.storage?.removeItem(this.prefix + edit.id);
    this.onChange();
  }

  /** @param {Pending} edit */
  async #try(edit) {
    try {
      await this.send(edit);
    } catch (error) {
      if (this.pending.includes(edit)) this.faults.set(edit, /** @type {Fault} */ (error));
      this.onChange();
      return;
    }
    this.forget(edit);
  }
}
