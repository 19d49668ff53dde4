// The labelling page.

import { call, latestOnly, picture, repeat } from "../common/api.js";
import { byId, element, lastStep, refill } from "../common/dom.js";
import { Keys } from "../common/keys.js";
import { attempt, banner, showEmpty, toast } from "../common/messages.js";
import { Stage } from "../common/stage.js";
import { editingCommands, toolFor } from "../editing/tools.js";
import { Draft } from "./draft.js";
import { frameRows } from "./frames.js";
import { modelPanel, openTraining } from "./model.js";
import { ordered } from "./order.js";
import { browserStorage, savingBanner, savingStatus } from "./saving.js";
import { openSetup } from "./setup.js";
import { openVideos } from "./videos.js";

const POLL_MILLISECONDS = 1000;

class LabelPage {
  stage = new Stage(byId("stage"));
  frames = [];
  /** The frame that was last asked for. The draft's is the one on the screen. */
  wanted = "";
  frameFault = "";
  serverFault = "";
  #scheme = "";
  #revealed = "";

  constructor(state) {
    this.draft = new Draft((edit) => call("edit", edit), browserStorage(), state.project);
    this.draft.outbox.onChange = () => this.render();
    this.keys = new Keys(this.commands());
    this.load = latestOnly((frame) => this.#load(frame));
    byId("project").textContent = state.project;
    document.title = `${lastStep(state.project)} · label`;
    byId("setup").onclick = () => this.setUp();
    byId("suggest").onclick = () => this.suggest();
    byId("add").onclick = () => this.addFrame();
    addEventListener("beforeunload", (event) => this.draft.outbox.pending.length && event.preventDefault());
    this.take(state);
    repeat(() => this.refresh(), POLL_MILLISECONDS);
  }

  /** Null while no frame can be edited. A key that is pressed on the way to another frame must not change this one. */
  get editing() {
    return this.draft.frame && this.draft.frame === this.wanted && !this.frameFault ? this.tool : null;
  }

  get isSetUp() {
    return this.state.scheme.parts.length > 0 || this.state.scheme.classes.length > 0;
  }

  commands() {
    const step = (key) => {
      const place = this.frames.findIndex((frame) => frame.name === this.wanted);
      const next = this.frames[place + (["A", "PageUp"].includes(key) ? -1 : 1)];
      if (next) this.open(next.name);
    };
    const frames = [
      { keys: ["Enter"], text: "Accept the suggestions, and go on", hint: "accept, next", run: () => this.goOn() },
      {
        keys: ["A", "D", "PageUp", "PageDown"],
        shown: ["A", "D"],
        text: "Previous and next",
        hint: "frame",
        run: step,
      },
      { keys: ["M"], text: "Find more frames", run: () => this.suggest() },
      { keys: ["V"], text: "Add a frame from a video", run: () => this.addFrame() },
      { keys: ["P"], text: "Change the parts or the skeleton", run: () => this.setUp() },
      { keys: ["T"], text: "Train the model", run: () => openTraining(this.state, () => this.refresh()) },
    ];
    const undo = () => this.replay(this.draft.history.undo());
    const redo = () => this.replay(this.draft.history.redo());
    return [
      ...frames.map((command) => ({ group: "Frames and model", ...command })),
      ...editingCommands(() => this.editing, this.stage, undo, redo),
      ...this.stage.viewCommands(),
    ];
  }

  async refresh() {
    this.draft.outbox.flush();
    const saves = this.draft.saves;
    try {
      const state = await call("state", { frame: this.draft.frame });
      this.serverFault = "";
      if (state.shown && saves === this.draft.saves) this.draft.update(state.shown);
      this.take(state);
    } catch (error) {
      this.serverFault = error.message;
      this.render();
    }
  }

  take(state) {
    this.state = state;
    this.frames = ordered(
      state.frames,
      this.frames.map((frame) => frame.name),
      this.wanted,
    );
    if (JSON.stringify(state.scheme) !== this.#scheme) {
      this.#scheme = JSON.stringify(state.scheme);
      this.tool = toolFor(this.draft, state.scheme, state.palette, this.stage, () => this.render());
      this.tool.reset();
    }
    const first = this.frames.find((frame) => frame.status !== "done") ?? this.frames[0];
    if (!this.isSetUp && !document.querySelector("dialog")) this.setUp();
    else if (this.isSetUp && first && !this.wanted) this.open(first.name);
    else if (this.frameFault) this.load(this.wanted);
    this.render();
  }

  open(frame) {
    this.wanted = frame;
    this.load(frame);
    this.render();
  }

  async #load(frame) {
    try {
      const image = await picture("labelled_frame", { frame });
      let view;
      let saves;
      do {
        saves = this.draft.saves;
        view = await call("frame", { frame });
      } while (saves !== this.draft.saves);
      this.draft.open(view);
      this.frameFault = view.fault;
      this.stage.show(image);
      this.tool.reset();
      this.stage.view.follow(this.tool.points);
    } catch (error) {
      this.frameFault = error.message;
    }
    this.render();
  }

  goOn() {
    const tool = this.editing;
    if (!tool) return;
    if (tool.accept() && !tool.isComplete) return;
    if (!tool.isComplete) {
      toast("This frame is not finished. Press H for what is hidden, or D to leave it for later");
      return;
    }
    const place = this.frames.findIndex((frame) => frame.name === this.wanted);
    const others = [...this.frames.slice(place + 1), ...this.frames.slice(0, place)];
    const next = others.find((frame) => frame.status !== "done");
    if (next) this.open(next.name);
    else toast(this.state.is_picking ? "More frames are on their way" : "All done. M finds more frames, and T trains");
  }

  replay(edit) {
    if (!edit) return;
    this.draft.make(edit);
    if (edit.frame === this.wanted) this.tool.reset();
    else this.open(edit.frame);
  }

  setUp() {
    openSetup(this.state.scheme, () => this.refresh());
  }

  suggest() {
    attempt(() => call("suggest").then(() => this.refresh()));
  }

  addFrame() {
    const show = async (frame) => {
      await this.refresh();
      this.open(frame);
    };
    attempt(() => openVideos(show));
  }

  render() {
    const { state, draft, editing } = this;
    const shown = editing && this.frames.find((frame) => frame.name === draft.frame);
    if (shown) shown.status = editing.isComplete ? "done" : draft.marks.length ? "begun" : "new";
    this.stage.tool = draft.frame && !this.frameFault ? this.tool : null;
    this.stage.redraw();
    this.keys.showHints();
    const status = savingStatus(draft.outbox);
    Object.assign(byId("status"), { className: status.className, textContent: status.text });
    byId("prompt").textContent = this.stage.tool?.prompt ?? "";
    byId("caption").textContent = draft.frame;
    byId("suggest").disabled = state.is_picking;
    byId("tool-title").textContent = state.scheme.classes.length ? "Objects" : "Parts";
    if (refill(byId("tool"), this.tool.facts, () => this.tool.panel())) reveal(byId("tool"));
    const modelFacts = [state.learner, state.detect_command, state.frames.map((frame) => frame.status)];
    refill(byId("model"), modelFacts, () => modelPanel(state, () => this.refresh()));
    this.#renderFrames();
    this.#renderBanners();
    showEmpty(this.#emptiness());
  }

  #renderFrames() {
    const done = this.frames.filter((frame) => frame.status === "done").length;
    byId("count").textContent = `${done} of ${this.frames.length} done`;
    const busy = this.state.is_picking && element("p", { className: "quiet busy" }, "Looking for useful frames");
    const facts = [this.frames, this.wanted, this.state.is_picking];
    const hasChanged = refill(byId("frames"), facts, () => [
      frameRows(this.frames, this.wanted, (name) => this.open(name)),
      busy,
    ]);
    if (hasChanged && this.#revealed !== this.wanted) reveal(byId("frames"));
    this.#revealed = this.wanted;
  }

  #renderBanners() {
    const { outbox } = this.draft;
    const faults = [...outbox.faults].map(([edit, fault]) => [edit.id, fault.message]);
    refill(byId("banners"), [faults, this.serverFault, this.state.notes], () => [
      savingBanner(outbox) ?? (this.serverFault && banner("bad", this.serverFault)),
      this.state.notes.map((note) => banner("note", note)),
    ]);
  }

  #emptiness() {
    if (this.frameFault) return { title: "This frame cannot be labelled", text: this.frameFault };
    if (this.draft.frame || !this.isSetUp) return null;
    if (this.wanted || this.state.is_picking) return { title: "Choosing varied frames from your videos", isBusy: true };
    return {
      title: "No frames yet",
      text: `Put your videos in ${this.state.project}/videos. Then press M to find frames`,
    };
  }
}

function reveal(list) {
  list.querySelector('[aria-current="true"]')?.scrollIntoView({ block: "nearest" });
}

try {
  new LabelPage(await call("state"));
} catch (error) {
  showEmpty({ title: "The project cannot be opened", text: error.message });
}
