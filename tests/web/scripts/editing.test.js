import assert from "node:assert/strict";
import { test } from "node:test";
import { markOf, swapped } from "../../../chainsdask/web/static/editing/marks.js";
import { Draft } from "../../../chainsdask/web/static/label/draft.js";
import { ordered } from "../../../chainsdask/web/static/label/order.js";

const nose = (x, individual = "") => markOf({ name: "nose", individual, x, y: 1 });
const settled = () => new Promise((resolve) => setTimeout(resolve));
const view = (name, marks = []) => ({ name, marks, proposals: [], fault: "" });

function memoryStorage() {
  const items = new Map();
  return {
    get length() {
      return items.size;
    },
    key: (position) => [...items.keys()].reverse()[position],
    getItem: (key) => items.get(key),
    setItem: (key, text) => items.set(key, text),
    removeItem: (key) => items.delete(key),
  };
}

/** It keeps one mark a frame, and refuses the frames in `refusing`. */
class Server {
  frames = {};
  refusing = {};
  save = async ({ frame, changes, insist }) => {
    const refusal = this.refusing[frame];
    if (refusal && !(refusal.isConflict && insist)) throw refusal;
    this.frames[frame] = changes.map((change) => change.after).filter(Boolean);
    return view(frame, this.frames[frame]);
  };
}

function draftOn(server, storage = memoryStorage(), project = "mice") {
  const draft = new Draft(server.save, storage, project);
  draft.open(view("a"));
  return draft;
}

test("undo and redo reach the server, from any frame", async () => {
  const server = new Server();
  const draft = draftOn(server);
  draft.replace([nose(1)]);
  draft.replace([nose(2)]);
  draft.open(view("b"));
  for (const [step, expected] of [
    ["undo", [nose(1)]],
    ["undo", []],
    ["redo", [nose(1)]],
  ]) {
    draft.make(draft.history[step]());
    await settled();
    assert.deepEqual(server.frames.a, expected);
  }
  draft.replace([nose(5)]);
  assert.equal(draft.history.redo(), null);
});

test("edits that could not be saved stay on show, and the project's next tab saves them in order", async () => {
  const server = new Server();
  const storage = memoryStorage();
  server.refusing.a = { message: "No space left on device" };
  const draft = draftOn(server, storage);
  for (let x = 1; x <= 12; x++) draft.replace([nose(x)]);
  await settled();
  draft.update(view("a"));
  assert.deepEqual(draft.marks, [nose(12)]);
  assert.equal(draft.outbox.faults.size, 1);
  server.refusing = {};
  assert.equal(draftOn(server, storage, "flies").outbox.pending.length, 0);
  await draftOn(server, storage).outbox.flush();
  assert.deepEqual(server.frames.a, [nose(12)]);
  assert.equal(storage.length, 0);
});

test("a conflict waits for the user, and holds up no other frame", async () => {
  const server = new Server();
  server.refusing.a = { message: "changed", isConflict: true };
  const draft = draftOn(server);
  draft.replace([nose(1)]);
  draft.open(view("b"));
  draft.replace([nose(2)]);
  await settled();
  await draft.outbox.flush();
  assert.deepEqual(server.frames, { b: [nose(2)] });
  await draft.outbox.insist("a");
  assert.deepEqual(server.frames.a, [nose(1)]);
  assert.equal(draft.outbox.faults.size, 0);
});

test("with no storage, edits are saved all the same, and are known to be at risk", async () => {
  const server = new Server();
  const draft = draftOn(server, null);
  draft.replace([nose(1)]);
  assert.equal(draft.outbox.isStored, false);
  await settled();
  assert.deepEqual(server.frames.a, [nose(1)]);
});

test("a proposal is no mark, and a swap exchanges two individuals alone", () => {
  const draft = draftOn(new Server());
  draft.update({ ...view("a"), proposals: [nose(3)] });
  assert.deepEqual(draft.marks, []);
  const marks = [nose(1, "ada"), nose(2, "bo"), nose(3, "cy")];
  assert.deepEqual(swapped(marks, "ada", "bo"), [nose(1, "bo"), nose(2, "ada"), nose(3, "cy")]);
});

test("doubtful frames come first, but only after the one on the screen", () => {
  const frames = Object.entries({ a: 0.1, b: 0.2, c: 0.3, d: 0.9 }).map(([name, doubt]) => ({
    name,
    status: "new",
    doubt,
  }));
  const names = (earlier, shown) => ordered(frames, earlier, shown).map((frame) => frame.name);
  assert.deepEqual(names([], ""), ["d", "c", "b", "a"]);
  assert.deepEqual(names(["a", "b", "c"], "b"), ["a", "b", "d", "c"]);
});
