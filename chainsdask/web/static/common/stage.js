// The picture, with zoom, pan, brightness, and a crosshair that does the mouse's work from the keyboard.
//
// Its `tool` has `draw(pen)`, and may have `click(point, reach)` and `grab(point, reach)`. A grab returns null, or a
// drag: a function of the point that the mouse has reached, and of whether it was let go there.

import { Pen } from "./pen.js";
import { clamp, distance, Viewport } from "./viewport.js";

// In the screen's pixels: how near the mouse must be to pick something up, and how far it moves before it drags.
const REACH = 10;
const DRAG_START = 3;
const ZOOM_STEP = 1.4;
const PAN_STEP = 80;
const BRIGHTNESS_STEP = 1.25;
// From this zoom on, pixels are shown as squares.
const SHARP_ZOOM = 6;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const PANS = { J: [1, 0], L: [-1, 0], I: [0, 1], K: [0, -1] };

export class Stage {
  view = new Viewport();
  tool = null;
  image = null;
  /** Where the mouse or the crosshair last was, in the picture. */
  pointer = null;
  #hasCrosshair = false;
  #brightness = 1;
  #press = null;
  #isDue = false;

  constructor(canvas) {
    this.canvas = canvas;
    new ResizeObserver(() => this.show(this.image)).observe(canvas);
    canvas.onpointerdown = (event) => this.#pressed(event);
    canvas.onpointermove = (event) => this.#moved(event);
    canvas.onpointerup = (event) => this.#released(event);
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.view.zoomBy(Math.exp(-clamp(event.deltaY, -120, 120) / 400), this.view.toPicture(placeOf(event)));
      this.redraw();
    };
  }

  get reach() {
    return REACH / this.view.zoom;
  }

  show(image) {
    if (image !== this.image && this.#press?.drag) this.#press = null; // What was picked up is of the last frame.
    this.image = image;
    if (image) this.view.resize({ width: this.canvas.clientWidth, height: this.canvas.clientHeight }, image);
    this.redraw();
  }

  redraw() {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#isDue = false;
      this.#draw();
    });
  }

  pointAt(point) {
    this.pointer = this.view.inside(point);
    this.#hasCrosshair = true;
    this.view.reveal(this.pointer);
    this.redraw();
  }

  viewCommands() {
    const command = (keys, text, run, more = {}) => {
      const runAndDraw = (key) => {
        run(key);
        this.redraw();
      };
      return { keys, text, group: "View", run: runAndDraw, ...more };
    };
    const zoom = (key) => this.view.zoomBy(key === "-" ? 1 / ZOOM_STEP : ZOOM_STEP, this.pointer ?? this.view.centre);
    const brighten = (key) => {
      this.#brightness = clamp(this.#brightness * (key === "[" ? 1 / BRIGHTNESS_STEP : BRIGHTNESS_STEP), 0.3, 10);
    };
    const reset = () => {
      this.view.fit();
      this.#brightness = 1;
    };
    const pan = (key) => this.view.panBy(...PANS[key].map((sign) => sign * PAN_STEP));
    return [
      command(["+", "=", "-"], "Zoom in and out", zoom, { shown: ["+", "-"], hint: "zoom" }),
      command(["I", "J", "K", "L"], "Pan", pan),
      command(["[", "]"], "Darker and brighter", brighten, { shown: ["[", "]"], hint: "brightness" }),
      command(["0"], "The whole picture, as it is", reset),
    ];
  }

  crosshairCommands(group, when) {
    const arrows = Object.keys(ARROWS);
    const move = (key) => {
      const [across, down] = ARROWS[key.replace("Shift+", "")];
      const step = key.startsWith("Shift+") ? 20 / this.view.zoom : Math.min(1, 4 / this.view.zoom);
      const from = this.pointer ?? this.view.centre;
      this.pointAt({ x: from.x + across * step, y: from.y + down * step });
    };
    const click = () => (this.pointer ? this.#click(this.pointer) : this.pointAt(this.view.centre));
    const keys = [...arrows, ...arrows.map((arrow) => `Shift+${arrow}`)];
    return [
      { keys, shown: arrows, text: "Move the crosshair; with Shift, faster", group, when, run: move },
      { keys: ["Space"], text: "Click at the crosshair", group, when, run: click },
    ];
  }

  #click(point) {
    if (this.image && distance(point, this.view.inside(point)) <= this.reach) {
      this.tool?.click?.(this.view.inside(point), this.reach);
    }
    this.redraw();
  }

  #pressed(event) {
    if (!this.image) return;
    this.canvas.setPointerCapture(event.pointerId);
    const place = placeOf(event);
    const isForTool = event.button === 0 && !event.shiftKey;
    const drag = isForTool ? this.tool?.grab?.(this.view.toPicture(place), this.reach) : null;
    this.#press = { place, isForTool, drag, hasMoved: false };
  }

  #moved(event) {
    const place = placeOf(event);
    const press = this.#press;
    this.pointer = this.view.toPicture(place);
    this.#hasCrosshair = false;
    if (press && (press.hasMoved || distance(place, press.place) > DRAG_START)) {
      if (press.drag) press.drag(this.view.inside(this.pointer), false);
      else this.view.panBy(place.x - press.place.x, place.y - press.place.y);
      this.#press = { ...press, place, hasMoved: true };
    }
    this.redraw();
  }

  #released(event) {
    const press = this.#press;
    this.#press = null;
    if (press?.hasMoved) press.drag?.(this.view.inside(this.view.toPicture(placeOf(event))), true);
    else if (press?.isForTool) this.#click(this.view.toPicture(press.place));
    this.redraw();
  }

  #draw() {
    const { canvas, view, image } = this;
    const context = sharpContext(canvas);
    if (!image) return;
    const corner = view.toScreen({ x: -0.5, y: -0.5 });
    context.imageSmoothingEnabled = view.zoom < SHARP_ZOOM;
    context.drawImage(image, corner.x, corner.y, image.width * view.zoom, image.height * view.zoom);
    this.#light(context);
    const pen = new Pen(context, view);
    this.tool?.draw(pen);
    if (this.#hasCrosshair && this.tool?.click) pen.cross(this.pointer, "#fff");
  }

  /** Multiply what is drawn by the brightness. Safari has no filters on a canvas. */
  #light(context) {
    const isBrighter = this.#brightness > 1;
    if (Math.abs(this.#brightness - 1) < 0.01) return;
    const grey = 255 * (isBrighter ? 1 - 1 / this.#brightness : this.#brightness);
    const corner = this.view.toScreen({ x: -0.5, y: -0.5 });
    context.save();
    context.globalCompositeOperation = isBrighter ? "color-dodge" : "multiply";
    context.fillStyle = `rgb(${grey} ${grey} ${grey})`;
    context.fillRect(corner.x, corner.y, this.image.width * this.view.zoom, this.image.height * this.view.zoom);
    context.restore();
  }
}

/** A cleared context that counts in the page's pixels, and draws in the screen's own. */
export function sharpContext(canvas) {
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  return context;
}

function placeOf(event) {
  const bounds = event.currentTarget.getBoundingClientRect();
  return { x: event.clientX - bounds.left, y: event.clientY - bounds.top };
}
