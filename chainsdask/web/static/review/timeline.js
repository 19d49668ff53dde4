// The strip under the picture: scores, events and corrections. A click goes there, and the wheel zooms.

import { call, latestOnly } from "../common/api.js";
import { sharpContext } from "../common/stage.js";
import { clamp } from "../common/viewport.js";

export const KINDS = {
  encounter: { title: "Doubtful encounters", colour: "#ff8578" },
  gap: { title: "Gaps", colour: "#c49bff" },
  low: { title: "Low scores", colour: "#f2c14e" },
};
const MARGIN = 12;
const LANE = 8;
const AXIS = 16;
const PIXELS_A_BIN = 2;
const FEWEST_FRAMES = 50;
const READING_MILLISECONDS = 250;

export class Timeline {
  player = null;
  bins = null;
  /** The kinds of event that are drawn, and stopped at. */
  kinds = new Set(Object.keys(KINDS));
  #range = null;
  #drawnRange = null;

  constructor(canvas, onSeek, onChange) {
    this.canvas = canvas;
    this.fetch = latestOnly(() => this.#fetch().then(onChange));
    const seek = latestOnly(async (event) => this.player && onSeek(await this.#quickPositionAt(event.offsetX)));
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      seek(event);
    };
    canvas.onpointermove = (event) => canvas.hasPointerCapture(event.pointerId) && seek(event);
    canvas.onwheel = (event) => {
      event.preventDefault();
      if (this.player) this.zoom(event.deltaY > 0 ? 1.5 : 1 / 1.5, this.#positionAt(event.offsetX));
    };
    new ResizeObserver(() => this.fetch()).observe(canvas);
  }

  follow(player) {
    this.player = player;
    this.bins = null;
    if (player) this.#show(player.details.first, player.details.last + 1 - player.details.first);
  }

  /** Show `factor` times as many frames, with `position` where it is. */
  zoom(factor, position) {
    const { start, stop } = this.#range;
    const length = Math.max((stop - start) * factor, FEWEST_FRAMES * this.player.details.stride);
    this.#show(position - ((position - start) * length) / (stop - start), length);
  }

  draw() {
    const context = sharpContext(this.canvas);
    if (!this.player) return;
    const { start, stop } = this.#range;
    const position = this.player.wanted;
    if (position < start || position >= stop) this.#show(position - (stop - start) / 4, stop - start);
    const floor = this.canvas.clientHeight - AXIS;
    context.fillStyle = "#0e1116";
    context.fillRect(MARGIN, 0, this.#width, floor);
    if (this.bins) this.#drawBins(context, floor);
    context.font = "11px system-ui, sans-serif";
    context.fillStyle = "#56d08a";
    for (const [first] of this.player.details.corrections) context.fillRect(this.#across(first) - 1, 0, 2, floor);
    context.fillStyle = "#fff";
    context.fillRect(this.#across(position + 0.5) - 1, 0, 2, floor);
    context.fillStyle = "#9aa5b5";
    context.textAlign = "left";
    context.fillText(this.#range.start.toLocaleString("en"), MARGIN, floor + 13);
    context.textAlign = "center";
    const isReading = this.bins?.share_read < 1;
    const words = isReading ? `reading, ${Math.round(100 * this.bins.share_read)}%` : "score of the least sure animal";
    context.fillText(words, MARGIN + this.#width / 2, floor + 13);
    context.textAlign = "right";
    context.fillText((this.#range.stop - 1).toLocaleString("en"), MARGIN + this.#width, floor + 13);
  }

  get #width() {
    return this.canvas.clientWidth - 2 * MARGIN;
  }

  #drawBins(context, floor) {
    const { means, lowest, events } = this.bins;
    const left = this.#across(this.#drawnRange.start);
    const width = (this.#across(this.#drawnRange.stop) - left) / means.length;
    const column = (bin, top, height, least = 0) => {
      const from = Math.round(left + bin * width);
      context.fillRect(from, top, Math.max(Math.round(left + (bin + 1) * width) - from, least), height);
    };
    const room = floor - LANE * Object.keys(KINDS).length - 3;
    for (const [scores, colour] of [
      [means, "#24466f"],
      [lowest, "#3f7cc7"],
    ]) {
      context.fillStyle = colour;
      for (const [bin, score] of scores.entries()) column(bin, floor - room * score, room * score);
    }
    for (const [lane, [kind, { colour }]] of Object.entries(KINDS).entries()) {
      context.fillStyle = colour;
      for (const bin of this.kinds.has(kind) ? events[kind] : []) column(bin, 1 + lane * LANE, LANE - 1, 3);
    }
  }

  #show(from, frames) {
    const { first, last } = this.player.details;
    const length = Math.min(Math.round(frames), last + 1 - first);
    const start = clamp(Math.round(from), first, last + 1 - length);
    this.#range = { start, stop: start + length };
    this.fetch();
  }

  async #fetch() {
    const { player } = this;
    const range = this.#range;
    if (!player) return;
    const wanted = { recording: player.recording, ...range, bins: Math.max(Math.round(this.#width / PIXELS_A_BIN), 1) };
    const bins = await call("timeline", wanted).catch(() => null); // The page's own polling says what is wrong.
    if (!bins || player !== this.player) return;
    this.bins = bins;
    this.#drawnRange = range;
    if (bins.share_read < 1) setTimeout(() => this.fetch(), READING_MILLISECONDS);
  }

  #across(position) {
    return MARGIN + (this.#width * (position - this.#range.start)) / (this.#range.stop - this.#range.start);
  }

  /** In a long video, one pixel of the strip stands for many frames, so the one that is quickest to show is taken. */
  async #quickPositionAt(across) {
    const position = this.player.snapped(this.#positionAt(across));
    const slack = Math.floor((this.#range.stop - this.#range.start) / this.#width);
    return call("quick_position", { recording: this.player.recording, position, slack }).catch(() => position);
  }

  #positionAt(across) {
    const { start, stop } = this.#range;
    return clamp(start + ((across - MARGIN) / this.#width) * (stop - start) - 0.5, start, stop - 1);
  }
}
