// The mode in which a frame's poses or boxes are mended, and sent to the project as labels.

import { call } from "../common/api.js";
import { button, byId, element, lastStep, refill } from "../common/dom.js";
import { attempt, openDialog, sentence, toast } from "../common/messages.js";
import { History } from "../editing/history.js";
import { changed, changesBetween } from "../editing/marks.js";
import { editingCommands, toolFor } from "../editing/tools.js";

/** Marks that are saved only when they are sent. */
class LocalDraft {
  marks = [];
  history = new History();

  constructor(proposals) {
    this.proposals = proposals;
  }

  replace(marks) {
    this.history.record({ frame: "", changes: changesBetween(this.marks, marks) });
    this.marks = marks;
  }
}

export class Fixing {
  title = "Fix this frame";
  tool = null;

  constructor(page) {
    this.page = page;
  }

  get prompt() {
    return this.tool.prompt.replace("accepts the rest", "sends the frame");
  }

  get hasUnsaved() {
    return this.draft.marks.length > 0;
  }

  async start() {
    const { player, state, stage } = this.page;
    this.frame = { recording: player.recording, position: player.shown.position };
    const { scheme, proposals } = await call("start_fix", this.frame);
    this.draft = new LocalDraft(proposals);
    this.tool = toolFor(this.draft, scheme, state.palette, stage, () => this.page.render());
    this.tool.reset();
  }

  commands() {
    const current = () => (this.page.mode === this ? this.tool : null);
    const replay = (edit) => {
      this.draft.marks = changed(this.draft.marks, edit?.changes ?? []);
      this.tool.reset();
    };
    const undo = () => replay(this.draft.history.undo());
    const redo = () => replay(this.draft.history.redo());
    const own = [
      { keys: ["Enter"], text: "Send the frame to the project", hint: "send", run: () => this.send() },
      { keys: ["Escape"], text: "Go back without sending", hint: "back", run: () => this.page.leave() },
    ];
    return [
      ...own.map((command) => ({ group: "Fixing", when: () => Boolean(current()), ...command })),
      ...editingCommands(current, this.page.stage, undo, redo),
    ];
  }

  send() {
    this.tool.accept();
    this.page.render();
    if (!this.tool.isComplete) {
      toast("Something is not labelled yet. Place it, or press H for a hidden part and Shift+H for an absent animal");
      return;
    }
    attempt(() =>
      this.#send(false).catch((error) => {
        if (!error.isConflict) throw new Error(`Not saved: ${error.message}`);
        const body = element("p", {}, sentence(error.message));
        openDialog({ title: "Replace its labels?", body, action: "Replace", submit: () => this.#send(true) });
      }),
    );
  }

  render() {
    const project = lastStep(this.page.state.project);
    refill(byId("mode-list"), this.tool.facts, () => this.tool.panel());
    refill(byId("mode-actions"), "fixing", () => [
      element(
        "p",
        { className: "quiet" },
        `It becomes a label in ${project}, for the next training. This run does not change.`,
      ),
      button("Send to the project", () => this.send(), { className: "primary", key: "Enter" }),
      button("Cancel", () => this.page.leave(), { key: "Esc" }),
    ]);
  }

  async #send(insist) {
    const frame = await this.page.saving(call("send_fix", { ...this.frame, marks: this.draft.marks, insist }));
    this.page.leave();
    toast(`Saved in the project as ${frame}`);
  }
}
