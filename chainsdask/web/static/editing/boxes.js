// The tool for a frame's boxes. It has the same members as the one for points.

import { button, counted, cycled, element } from "../common/dom.js";
import { nearest, rounded } from "../common/viewport.js";
import { isPlaced, markOf, slotOf } from "./marks.js";

// In pixels. Anything smaller is a slip of the mouse.
const SMALLEST = 3;

/** Clockwise from the top left. A box counts from a pixel's outer corner, and a point from its centre. */
export function cornersOf({ x, y, width, height }) {
  const across = [0, width, width, 0];
  const down = [0, 0, height, height];
  return across.map((_, corner) => ({ x: x - 0.5 + across[corner], y: y - 0.5 + down[corner] }));
}

function boxBetween(name, first, second) {
  return markOf({
    name,
    x: rounded(Math.min(first.x, second.x) + 0.5),
    y: rounded(Math.min(first.y, second.y) + 0.5),
    width: rounded(Math.abs(first.x - second.x)),
    height: rounded(Math.abs(first.y - second.y)),
  });
}

function holds(box, point) {
  const [first, , opposite] = cornersOf(box);
  return point.x >= first.x && point.x <= opposite.x && point.y >= first.y && point.y <= opposite.y;
}

const isSame = (first, second) => Boolean(first && second) && slotOf(first) === slotOf(second);

export class BoxTool {
  selected = null;
  /** While a box is drawn or changed: the box that it replaces, if any, and its shape for a place of the pointer. */
  #shaping = null;
  #dismissed = [];
  /** Whether the frame was finished when it was opened. The proposals that were dropped then must not come back. */
  #wasComplete = false;

  constructor(draft, scheme, palette, stage, onChange) {
    Object.assign(this, { draft, scheme, palette, stage, onChange });
    this.kind = scheme.classes[0];
  }

  get isComplete() {
    return this.draft.marks.length > 0;
  }

  get prompt() {
    if (this.#shaping) return "Now the opposite corner.";
    if (this.#proposals().length) return "Mend or delete the dashed boxes that are wrong. Enter accepts the rest.";
    if (this.isComplete) return "Draw a box around every other object, then press Enter.";
    return `Drag a box around each ${this.kind}, or press H if there is no object.`;
  }

  get points() {
    return this.#boxes().flatMap(cornersOf);
  }

  reset() {
    this.#shaping = null;
    this.#dismissed = [];
    this.#wasComplete = this.isComplete;
    this.#select(null);
  }

  /** Two clicks do what a drag does. */
  click(point, reach) {
    const inside = this.#boxes().find((box) => holds(box, point) && !isSame(box, this.selected));
    if (this.#shaping) this.#finish(point);
    else if (inside && !this.#cornerNear(point, reach) && !this.selected) this.#select(inside);
    else this.#shaping = this.#shapingFrom(point, reach);
    this.onChange();
  }

  grab(start, reach) {
    if (this.#shaping) return null;
    const old = this.selected;
    const isMove = old && holds(old, start) && !this.#cornerNear(start, reach);
    const moved = (to) => ({ ...old, x: rounded(old.x + to.x - start.x), y: rounded(old.y + to.y - start.y) });
    const shaping = isMove ? { old, shape: moved } : this.#shapingFrom(this.stage.view.inside(start), reach);
    return (point, isFinal) => {
      this.#shaping = shaping;
      if (isFinal) this.#finish(point);
    };
  }

  accept() {
    const proposals = this.#proposals();
    if (proposals.length) this.draft.replace([...this.draft.marks.filter(isPlaced), ...proposals]);
    return proposals.length > 0;
  }

  hide() {
    if (!this.draft.marks.some(isPlaced)) this.draft.replace([markOf({})]);
  }

  hideRest() {
    this.#dismissed.push(...this.#proposals());
    this.#select(null);
  }

  clear() {
    this.#shaping = null;
    this.#put(this.selected, null);
  }

  step(direction) {
    const boxes = this.#boxes();
    if (!boxes.length) return;
    this.#select(cycled(boxes, boxes.findIndex((box) => isSame(box, this.selected)) + direction));
    this.stage.pointAt(cornersOf(this.selected)[direction > 0 ? 0 : 2]);
  }

  /** The kind of the boxes that are drawn next, and of the selected one. */
  choose(position) {
    this.kind = this.scheme.classes[position] ?? this.kind;
    if (this.selected) this.#put(this.selected, { ...this.selected, name: this.kind });
    this.onChange();
  }

  draw(pen) {
    const proposals = this.#proposals();
    const shaped =
      this.#shaping && this.stage.pointer && this.#shaping.shape(this.stage.view.inside(this.stage.pointer));
    for (const box of [...this.#boxes().filter((box) => !isSame(box, this.#shaping?.old)), shaped].filter(Boolean)) {
      const corners = cornersOf(box);
      const colour = this.#colourOf(box.name);
      const isSelected = isSame(box, this.selected);
      pen.line(corners, colour, { isClosed: true, isDashed: proposals.includes(box), fill: isSelected ? 0.15 : 0 });
      pen.text(corners[0], box.name, colour);
      for (const corner of isSelected ? corners : []) pen.dot(corner, "#fff", 4);
    }
  }

  get facts() {
    return [this.scheme.classes, this.kind, this.draft.marks];
  }

  panel() {
    const row = (name, position) => {
      const words = [
        element("i", { className: "swatch placed", colour: this.#colourOf(name) }),
        element("span", { className: "name" }, name),
        element("small", {}, `${this.draft.marks.filter((mark) => mark.name === name).length}`),
      ];
      const key = position < 9 ? `${position + 1}` : "";
      return button(words, () => this.choose(position), { className: "row", key, "aria-current": name === this.kind });
    };
    const count = this.draft.marks.filter(isPlaced).length;
    const note = count ? `${counted(count, "object")} in this frame.` : "Marked as having no object.";
    return [this.scheme.classes.map(row), this.isComplete && element("p", { className: "quiet" }, note)];
  }

  #proposals() {
    if (this.#wasComplete || this.draft.marks.some((mark) => !isPlaced(mark))) return [];
    const settled = [...this.draft.marks, ...this.#dismissed];
    return this.draft.proposals.filter((box) => !settled.some((other) => isSame(box, other)));
  }

  #boxes() {
    return [...this.draft.marks.filter(isPlaced), ...this.#proposals()];
  }

  #cornerNear(point, reach) {
    const cornersWithBox = (box) =>
      cornersOf(box).map((corner, position, all) => ({ ...corner, box, opposite: cycled(all, position + 2) }));
    return nearest(this.#boxes().flatMap(cornersWithBox), point, reach);
  }

  #shapingFrom(point, reach) {
    const corner = this.#cornerNear(point, reach);
    const name = corner?.box.name ?? this.kind;
    return { old: corner?.box, shape: (to) => boxBetween(name, corner?.opposite ?? point, to) };
  }

  #finish(point) {
    const { old, shape } = this.#shaping;
    const box = shape(point);
    this.#shaping = null;
    if (Math.min(box.width, box.height) >= SMALLEST) this.#put(old, box);
    else this.#select(null);
  }

  /** Put a box in the place of an old one. Either may be missing. */
  #put(old, box) {
    if (old) this.#dismissed.push(old);
    const others = this.draft.marks.filter((mark) => isPlaced(mark) && !isSame(mark, old));
    this.draft.replace(box ? [...others, box] : others);
    this.#select(null);
  }

  #select(box) {
    this.selected = box;
    this.onChange();
  }

  #colourOf(name) {
    return cycled(this.palette.parts, this.scheme.classes.indexOf(name));
  }
}
