// The review page's usual mode: playing, going to what is doubtful, and correcting identities.

import { call } from "../common/api.js";
import { button, byId, element, refill } from "../common/dom.js";
import { attempt, sentence, toast } from "../common/messages.js";
import { openCorrection, openExplanation } from "./dialogs.js";

const LEAP = 25;
// While it plays, the view goes this share of the way to the animals in each frame, which steadies it.
const FOLLOWING = 0.2;

export class Watching {
  isZoomed = false;
  /** The one that was last gone to. */
  #event = null;

  constructor(page) {
    this.page = page;
  }

  get tool() {
    return this.page.subjects;
  }

  get prompt() {
    const { player, subjects } = this.page;
    const event = this.#eventHere;
    if (!player.shown.poses) return "The run has no results for this frame.";
    if (!event) return "";
    const who = event.instances.map((instance) => subjects.nameOf(instance)).join(" and ");
    const what = { encounter: `${who} meet`, gap: `${who || "Everyone"} is out of sight`, low: "Scores are low" };
    const sure = event.certainty === null ? "" : ` It is ${Math.round(100 * event.certainty)}% sure who is who after.`;
    return `${what[event.kind]} in frames ${event.first} to ${event.last}.${sure}`;
  }

  get #eventHere() {
    const { player } = this.page;
    const event = this.#event;
    const position = player.shown.position;
    const isNear = event && position >= event.first && position <= event.last + LEAP * player.details.stride;
    return isNear && event.recording === player.recording ? event : null;
  }

  commands() {
    const { page } = this;
    const when = () => page.mode === this && Boolean(page.player?.shown);
    const hasIdentities = () => when() && page.player.details.has_identities;
    const step = (key) => page.player.step((/Left|A$/.test(key) ? -1 : 1) * (key.startsWith("Shift") ? LEAP : 1));
    const steps = ["ArrowLeft", "ArrowRight", "A", "D"];
    const toEnd = (key) => page.player.go(key === "Home" ? 0 : page.player.details.last);
    const zoomTime = (key) => page.timeline.player && page.timeline.zoom(key === "," ? 2 : 0.5, page.player.wanted);
    const choose = (key) => page.subjects.select(page.subjects.known[Number(key) - 1]);
    const toggle = (name) => () => {
      page.subjects[name] = !page.subjects[name];
      page.render();
    };
    const groups = {
      Time: [
        { keys: ["Space"], text: "Play and pause", hint: "play", run: () => this.playOrPause() },
        { keys: steps, shown: steps.slice(0, 2), text: "Previous and next frame", hint: "frame", run: step },
        { keys: steps.map((key) => `Shift+${key}`), shown: ["Shift+ArrowRight"], text: `${LEAP} frames`, run: step },
        { keys: ["N"], text: "The next thing to check", hint: "next to check", run: () => this.goToEvent(false) },
        { keys: ["Shift+N"], text: "The previous one", run: () => this.goToEvent(true) },
        { keys: ["Home", "End"], text: "First and last frame", run: toEnd },
        { keys: ["G"], text: "Type a frame's number", run: () => byId("position").select() },
        { keys: [",", "."], text: "Zoom the timeline", run: zoomTime },
      ],
      Animals: [
        { keys: [..."123456789"], shown: ["1–9"], text: "Choose an individual", run: choose },
        { keys: ["X"], text: "Swap from here on", hint: "swap", when: hasIdentities, run: () => this.swap() },
        { keys: ["Shift+X"], text: "Swap in some frames", when: hasIdentities, run: () => this.ask("swap") },
        { keys: ["M"], text: "Merge two identities", when: hasIdentities, run: () => this.ask("merge") },
        {
          keys: ["Delete", "Backspace"],
          shown: ["Delete"],
          text: "Delete an individual",
          when: hasIdentities,
          run: () => this.ask("delete"),
        },
        { keys: ["Ctrl+Z"], text: "Undo a correction", hint: "undo", when: hasIdentities, run: () => this.undo() },
        { keys: ["F"], text: "Fix this frame, as a label", run: () => page.enter(page.fixing) },
        { keys: ["Y"], text: "Ask the model why", run: () => this.explain() },
        { keys: ["R"], text: "Draw the scale and zones", run: () => page.enter(page.drawing) },
      ],
      View: [
        { keys: ["Z"], text: "Follow the animals, zoomed", hint: "follow", run: () => this.toggleZoom() },
        { keys: ["T"], text: "Trails on and off", run: toggle("hasTrails") },
        { keys: ["H"], text: "Results on and off", run: toggle("isHidden") },
      ],
    };
    return Object.entries(groups).flatMap(([group, some]) => some.map((command) => ({ group, when, ...command })));
  }

  playOrPause() {
    const { player } = this.page;
    if (player.isPlaying) player.pause();
    else player.play();
    this.page.render();
  }

  toggleZoom() {
    this.isZoomed = !this.isZoomed;
    if (this.isZoomed) this.follow();
    else this.page.stage.view.fit();
    this.page.render();
  }

  follow() {
    const { stage, subjects, player } = this.page;
    if (this.isZoomed) stage.view.frame(subjects.points, player.isPlaying ? FOLLOWING : 1);
  }

  goToEvent(isBackward) {
    const { player, timeline } = this.page;
    const { recording } = player;
    const eventFrom = (position) =>
      call("next_event", { recording, position, is_backward: isBackward, kinds: [...timeline.kinds] });
    attempt(async () => {
      const event = await eventFrom(player.wanted);
      this.#event = event && { ...event, recording };
      if (!event) return toast(`There is nothing more to check ${isBackward ? "before" : "after"} this frame`);
      await player.go(event.first);
      const following = await eventFrom(event.first);
      if (following) call("expect", { recording, position: following.first }).catch(() => {}); // It only saves time.
    });
  }

  /** At once where it is plain which two are meant. */
  swap() {
    const { subjects, player } = this.page;
    const isPlain = subjects.known.length === 2 || this.#eventHere?.instances.length === 2;
    if (isPlain) attempt(() => this.#correct("swap", this.#likelyPair(), player.shown.position, null));
    else this.ask("swap");
  }

  ask(action) {
    const { subjects, player } = this.page;
    player.pause();
    if (!subjects.known.length) toast("There is no individual here. Go to a frame that has one");
    else openCorrection(action, subjects, this.#likelyPair(action), (...chosen) => this.#correct(action, ...chosen));
  }

  undo() {
    attempt(async () => {
      toast(`Undone: ${await this.page.saving(call("undo", { recording: this.page.player.recording }))}`);
    });
  }

  explain() {
    this.page.player.pause();
    openExplanation(this.page.subjects);
  }

  render() {
    const { subjects, player, state } = this.page;
    const { has_identities: hasIdentities, corrections } = player.details;
    refill(byId("individuals"), subjects.facts, () => subjects.panel());
    const made = (correction) =>
      button(element("span", { className: "name" }, sentence(correction[1])), () => player.go(correction[0]), {
        className: "row wrapped",
      });
    const correcting = () => [
      button("Swap from here on", () => this.swap(), { key: "X" }),
      element(
        "div",
        { className: "inline even" },
        button("Merge", () => this.ask("merge"), { key: "M" }),
        button("Delete", () => this.ask("delete"), { key: "Del" }),
      ),
      element("div", { className: "log" }, corrections.map(made).reverse()),
      corrections.length > 0 && button("Undo the last", () => this.undo(), { key: "Ctrl+Z" }),
    ];
    const whyNot = state.activity
      ? "They are known once this video is finished."
      : "This recording is not linked over time, so it has none.";
    refill(byId("corrections"), [player.recording, hasIdentities, corrections, whyNot], () =>
      hasIdentities ? correcting() : element("p", { className: "quiet" }, whyNot),
    );
  }

  #likelyPair(action = "swap") {
    const { subjects } = this.page;
    const meeting = this.#eventHere?.instances ?? [];
    if (action === "swap" && meeting.length === 2) return meeting;
    const first = subjects.selected ?? meeting[0] ?? subjects.known[0];
    return [first, subjects.neighbourOf(first)];
  }

  async #correct(action, instances, start, stop) {
    const { recording } = this.page.player;
    toast(`Done: ${await this.page.saving(call("correct", { recording, action, instances, start, stop }))}`);
  }
}
