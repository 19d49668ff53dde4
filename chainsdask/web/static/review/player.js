// Stepping through a recording. A frame's picture, poses and number are shown together, or not at all.

import { call, latestOnly, picture } from "../common/api.js";
import { clamp } from "../common/viewport.js";

// Poses are fetched for this many frames at a time, which is also the longest trail.
const CHUNK = 30;
const KEPT_CHUNKS = 6;
const USUAL_SECONDS_A_FRAME = 1 / 25;
const LONGEST_SECONDS_A_FRAME = 0.5;

export class Player {
  /** On the screen: its `position`, `poses`, `image`, the `earlier` poses, and any `fault`. */
  shown = null;
  isPlaying = false;
  speed = 1;
  #chunks = new Map();
  #ahead = null;
  #playing = 0;

  constructor(recording, details, onShow) {
    Object.assign(this, { recording, details, onShow });
    /** The position that was last asked for. */
    this.wanted = details.first;
    this.load = latestOnly((position) => this.#load(position));
  }

  /** Take the recording's details as they are now, and show its results afresh if they have changed. */
  update(details) {
    const hasChanged = details.version !== this.details.version;
    this.details = details;
    if (!hasChanged) return;
    this.#chunks.clear();
    if (!this.isPlaying) this.go(this.wanted);
  }

  go(position) {
    this.pause();
    this.wanted = clamp(Math.round(position), this.details.first, this.details.last);
    return this.load(this.wanted);
  }

  /** The nearest position that is on the run's stride. */
  snapped(position) {
    const { first, stride } = this.details;
    return first + Math.round((position - first) / stride) * stride;
  }

  step(frames) {
    return this.go(this.snapped(this.wanted + frames * this.details.stride));
  }

  pause() {
    this.isPlaying = false;
    this.#playing += 1;
  }

  async play() {
    if (this.wanted === this.details.last) this.wanted = this.details.first;
    this.isPlaying = true;
    const playing = ++this.#playing;
    while (playing === this.#playing && this.wanted < this.details.last) {
      const started = performance.now();
      const before = this.shown?.poses?.time;
      this.wanted = this.#after(this.wanted);
      await this.load(this.wanted);
      const gap = this.shown?.poses?.time - before;
      const seconds = Math.min(gap > 0 ? gap / this.speed : USUAL_SECONDS_A_FRAME, LONGEST_SECONDS_A_FRAME);
      await new Promise((resolve) => setTimeout(resolve, 1000 * seconds - (performance.now() - started)));
    }
    if (playing === this.#playing) this.pause();
    this.onShow();
  }

  #after(position) {
    const frames = this.isPlaying ? Math.ceil(this.speed) : 1;
    return Math.min(this.snapped(position + frames * this.details.stride), this.details.last);
  }

  async #load(position) {
    const size = CHUNK * this.details.stride;
    const chunk = Math.floor(position / size);
    const [frame, before, around] = await Promise.all([
      this.#picture(position),
      this.#chunk(chunk - 1, size),
      this.#chunk(chunk, size),
    ]);
    const near = [...before.frames, ...around.frames];
    const poses = near.find((one) => one.position === position);
    const earlier = near.filter((one) => one.position <= position).slice(-CHUNK);
    const image = frame.image ?? (poses && new OffscreenCanvas(...poses.size));
    if (!frame.image) image?.getContext("2d"); // Without a context, it cannot be drawn.
    const last = this.shown?.image;
    this.shown = { position, poses, image, earlier, fault: frame.fault ?? around.fault ?? "" };
    this.onShow();
    if (last !== image) last?.close?.();
    if (position === this.wanted && position < this.details.last) {
      this.#picture(this.#after(position), true);
      this.#chunk(chunk + 1, size);
    }
  }

  #picture(position, isAhead = false) {
    const fetched = () =>
      picture("frame", { recording: this.recording, position }).then(
        (image) => ({ image }),
        (error) => ({ fault: error.message }),
      );
    const frame = this.#ahead?.position === position ? this.#ahead.frame : fetched();
    this.#ahead = isAhead ? { position, frame } : null;
    return frame;
  }

  #chunk(number, size) {
    if (number < 0) return { frames: [] };
    const failed = (error) => {
      this.#chunks.delete(number);
      return { frames: [], fault: error.message };
    };
    const range = { recording: this.recording, start: number * size, stop: (number + 1) * size };
    const chunk = this.#chunks.get(number) ?? call("poses", range).then((frames) => ({ frames }), failed);
    this.#chunks.delete(number);
    this.#chunks.set(number, chunk);
    if (this.#chunks.size > KEPT_CHUNKS) this.#chunks.delete(this.#chunks.keys().next().value);
    return chunk;
  }
}
