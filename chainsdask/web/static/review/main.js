// The review page. It is in one mode at a time, which has a `tool` for the stage, a `prompt`, `commands` and a panel.

import { call, repeat } from "../common/api.js";
import { button, byId, lastStep, refill } from "../common/dom.js";
import { Keys } from "../common/keys.js";
import { attempt, banner, showEmpty } from "../common/messages.js";
import { Stage } from "../common/stage.js";
import { ArenaDrawing } from "./arena.js";
import { Fixing } from "./fixing.js";
import { Player } from "./player.js";
import { recordingRows } from "./recordings.js";
import { Subjects } from "./subjects.js";
import { KINDS, Timeline } from "./timeline.js";
import { Watching } from "./watching.js";

const POLL_MILLISECONDS = 2000;

function clockText(seconds) {
  return new Date(Math.max(seconds, 0) * 1000).toISOString().slice(seconds < 3600 ? 14 : 11, 22);
}

class ReviewPage {
  stage = new Stage(byId("stage"));
  watching = new Watching(this);
  fixing = new Fixing(this);
  drawing = new ArenaDrawing(this);
  mode = this.watching;
  recording = "";
  player = null;
  recordingFault = "";
  serverFault = "";
  #saves = 0;
  /** The state and the recording that the list was last drawn for. */
  #listed = {};

  constructor(state) {
    this.state = state;
    this.timeline = new Timeline(
      byId("timeline"),
      (position) => this.seek(position),
      () => this.render(),
    );
    const stepRecording = (key) => {
      const place = this.state.recordings.findIndex((one) => one.name === this.recording);
      this.open(this.state.recordings[place + (key === "ArrowUp" ? -1 : 1)]?.name);
    };
    const arrows = {
      keys: ["ArrowUp", "ArrowDown"],
      shown: ["ArrowUp", "ArrowDown"],
      group: "Time",
      run: stepRecording,
    };
    this.keys = new Keys([
      ...[this.watching, this.fixing, this.drawing].flatMap((mode) => mode.commands()),
      { ...arrows, text: "Previous and next recording", hint: "recording", when: () => this.mode === this.watching },
      ...this.stage.viewCommands(),
    ]);
    this.#connectControls();
    byId("run").textContent = state.run;
    document.title = `${lastStep(state.run)} · review`;
    addEventListener("beforeunload", (event) => (this.mode.hasUnsaved || this.#saves) && event.preventDefault());
    this.open(state.recordings[0]?.name);
    this.render();
    setTimeout(() => repeat(() => this.refresh(), POLL_MILLISECONDS), POLL_MILLISECONDS);
  }

  #connectControls() {
    byId("play").onclick = () => this.watching.playOrPause();
    byId("next").onclick = () => this.watching.goToEvent(false);
    byId("follow").onclick = () => this.watching.toggleZoom();
    byId("why").onclick = () => this.watching.explain();
    byId("fix").onclick = () => this.enter(this.fixing);
    byId("draw").onclick = () => this.enter(this.drawing);
    byId("speed").onchange = ({ target }) => {
      this.player.speed = Number(target.value);
      target.blur();
    };
    byId("position").onfocus = () => this.player.pause();
    byId("position").onkeydown = ({ key, target }) => {
      if (key === "Enter" && target.value) this.seek(target.valueAsNumber);
      if (key === "Enter" || key === "Escape") target.blur();
    };
  }

  async refresh() {
    const { player } = this;
    try {
      this.state = await call("state");
      this.serverFault = "";
      if (player) player.update(await call("details", { recording: player.recording }));
      else await this.open(this.recording || this.state.recordings[0]?.name);
      this.timeline.fetch();
    } catch (error) {
      this.serverFault = error.message;
    }
    this.render();
  }

  async open(recording) {
    if (!recording || this.mode !== this.watching) return;
    this.recording = recording;
    const details = await call("details", { recording }).catch((error) => error);
    if (recording !== this.recording) return;
    this.player?.pause();
    this.recordingFault = details instanceof Error ? details.message : "";
    const player = this.recordingFault
      ? null
      : new Player(recording, details, () => player === this.player && this.#show());
    this.player = player;
    this.subjects = player && new Subjects(this.state, player, this.stage, () => this.render());
    this.stage.show(null);
    this.timeline.follow(null);
    this.render();
    byId("recordings").querySelector('[aria-current="true"]')?.scrollIntoView({ block: "nearest" });
    if (!player) return;
    player.speed = Number(byId("speed").value);
    await player.go(details.first);
    // Only now, since reading a long recording's scores would hold up its first frame.
    if (player === this.player) this.timeline.follow(player);
  }

  seek(position) {
    if (!this.player || this.mode === this.fixing) return;
    this.player.go(position);
    this.render();
  }

  enter(mode) {
    attempt(async () => {
      await this.player.go(this.player.shown.position);
      await mode.start();
      this.mode = mode;
      this.render();
    });
  }

  leave() {
    this.mode = this.watching;
    this.render();
  }

  /** Wait for a call that changes a file, and then show what it has changed. */
  async saving(pending) {
    this.#saves += 1;
    this.render();
    try {
      return await pending;
    } finally {
      await this.refresh();
      this.#saves -= 1;
      this.render();
    }
  }

  #show() {
    this.stage.show(this.player.shown.image ?? null);
    if (this.mode === this.watching) this.watching.follow();
    this.render();
  }

  render() {
    const { state, player, mode } = this;
    const shown = player?.shown;
    const isWatching = mode === this.watching;
    this.stage.tool = shown ? mode.tool : null;
    this.stage.redraw();
    this.timeline.draw();
    this.keys?.showHints();
    byId("watching").hidden = !isWatching;
    byId("mode").hidden = isWatching;
    byId("mode-title").textContent = mode.title ?? "";
    for (const id of ["transport", "watching"]) byId(id).inert = !shown || !isWatching;
    byId("recordings").inert = !isWatching;
    if (shown) mode.render();
    byId("prompt").textContent = shown ? mode.prompt : "";
    this.#renderTransport(shown);
    const status = this.#saves ? "Saving" : state.is_table_behind ? "Saved; updating detections.csv" : "Saved";
    Object.assign(byId("status"), { textContent: status, className: this.#saves ? "status" : "status good" });
    // While it plays, a long list is compared only when the server has sent it anew.
    if (this.#listed.state !== state || this.#listed.recording !== this.recording) {
      const facts = [state.recordings, this.recording];
      refill(byId("recordings"), facts, () => recordingRows(...facts, (name) => this.open(name)));
      this.#listed = { state, recording: this.recording };
    }
    const fault = state.recordings.find((one) => one.name === this.recording)?.quality?.fault;
    const notes = [state.activity, ...state.notes, shown?.image && shown.fault, player && fault].filter(Boolean);
    refill(byId("banners"), [this.serverFault, notes], () =>
      this.serverFault ? banner("bad", this.serverFault) : notes.map((note) => banner("note", note)),
    );
    showEmpty(this.#emptiness(shown));
  }

  #renderTransport(shown) {
    const { timeline, player } = this;
    const time = shown?.poses?.time ?? null;
    const caption = shown ? (shown.poses?.caption ?? `${this.recording}, frame ${shown.position}`) : "";
    byId("caption").textContent = time === null ? caption : `${caption} · ${clockText(time)}`;
    if (document.activeElement !== byId("position")) byId("position").value = shown?.position ?? "";
    byId("play").firstChild.textContent = player?.isPlaying ? "Pause" : "Play";
    byId("follow").setAttribute("aria-pressed", this.watching.isZoomed);
    const chip = ([kind, { title, colour }]) => {
      const toggle = () => {
        if (!timeline.kinds.delete(kind)) timeline.kinds.add(kind);
        this.render();
      };
      const text = `${title} ${timeline.bins?.counts[kind].toLocaleString("en") ?? ""}`;
      return button(text, toggle, { className: "chip", colour, "aria-pressed": timeline.kinds.has(kind) });
    };
    refill(byId("kinds"), [timeline.bins?.counts, [...timeline.kinds]], () => Object.entries(KINDS).map(chip));
  }

  #emptiness(shown) {
    if (this.recordingFault) return { title: "This recording cannot be shown", text: this.recordingFault };
    if (!this.state.recordings.length)
      return { title: "No results yet", text: "They appear here as the run makes them" };
    if (!shown) return { title: "Opening the recording", isBusy: true };
    return shown.image ? null : { title: `Frame ${shown.position} cannot be shown`, text: shown.fault };
  }
}

try {
  new ReviewPage(await call("state"));
} catch (error) {
  showEmpty({ title: "The run cannot be opened", text: error.message });
}
