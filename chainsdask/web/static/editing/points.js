// The tool for a frame's points.
//
// It works on a `draft`, which has `marks`, `proposals`, and `replace(marks)`. The marks are labels, and are drawn
// solid. The proposals are a model's, and are drawn dashed.

import { button, cycled, element } from "../common/dom.js";
import { nearest, rounded } from "../common/viewport.js";
import { bySlot, isPlaced, markOf, slotOf, swapped } from "./marks.js";

// DeepLabCut's name for the owner of the points that belong to no animal.
const SCENE = "single";
const STATES = { placed: "placed", hidden: "hidden", proposed: "suggested", open: "to label" };

export class PointTool {
  /** The slot that a click fills, as a mark with no place. Null once all are filled. */
  selected = null;
  #dragged = null;

  constructor(draft, scheme, palette, stage, onChange) {
    Object.assign(this, { draft, scheme, palette, stage, onChange });
    const animals = scheme.individuals.length ? scheme.individuals : [""];
    this.slots = [
      ...animals.flatMap((individual) => scheme.parts.map((name) => markOf({ individual, name }))),
      ...scheme.landmarks.map((name) => markOf({ individual: SCENE, name })),
    ];
    this.owners = [...new Set(this.slots.map((slot) => slot.individual))];
    this.owner = this.owners[0];
  }

  get isComplete() {
    return !this.#openSlots().length;
  }

  get prompt() {
    if (this.#proposals().length) {
      // A model finds animals, but does not know them apart.
      const names = this.scheme.individuals.length > 1 ? "Check the names: X swaps. " : "";
      return `${names}Drag wrong points. Enter accepts the rest.`;
    }
    if (!this.selected) return "This frame is done. Drag a point to move it.";
    const { individual, name } = this.selected;
    const whose = individual && individual !== SCENE ? ` of ${individual}` : "";
    return `Click the ${name}${whose}, or press H if it is hidden.`;
  }

  /** The points to zoom on. */
  get points() {
    return [...this.draft.marks, ...this.#proposals()].filter(isPlaced);
  }

  /** Start on a frame. */
  reset() {
    this.#dragged = null;
    this.#select(this.#openSlots()[0] ?? null);
  }

  click(point, reach) {
    const isFilled = !this.selected || this.draft.marks.some((mark) => isPlaced(mark) && this.#isSelected(mark));
    const other = isFilled && nearest(this.points, point, reach);
    if (other && !this.#isSelected(other)) this.#select(other);
    else if (this.selected) this.#fill([this.#at(this.selected, point)]);
  }

  grab(start, reach) {
    const mark = nearest(this.points, start, reach);
    if (!mark) return null;
    return (point, isFinal) => {
      const moved = this.#at(
        mark,
        this.stage.view.inside({ x: mark.x + point.x - start.x, y: mark.y + point.y - start.y }),
      );
      this.#dragged = isFinal ? null : moved;
      if (isFinal) this.#fill([moved]);
    };
  }

  /** Make labels of the proposals. Returns whether there were any. */
  accept() {
    const proposals = this.#proposals();
    if (proposals.length) this.#fill(proposals);
    return proposals.length > 0;
  }

  hide() {
    if (this.selected) this.#fill([this.selected]);
  }

  /** The selected individual's unlabelled parts. */
  hideRest() {
    this.#fill(this.#openSlots().filter((slot) => slot.individual === this.owner));
  }

  clear() {
    this.draft.replace(this.draft.marks.filter((mark) => !this.#isSelected(mark)));
  }

  step(direction) {
    const position = this.slots.findIndex((slot) => this.#isSelected(slot));
    const first = this.slots.findIndex((slot) => slot.individual === this.owner);
    this.#select(cycled(this.slots, position < 0 ? first : position + direction));
    const shown = this.points.find((mark) => this.#isSelected(mark));
    if (shown) this.stage.pointAt(shown);
  }

  choose(position) {
    const isTheirs = (slot) => slot.individual === this.owners[position];
    if (position < this.owners.length) this.#select(this.#openSlots().find(isTheirs) ?? this.slots.find(isTheirs));
  }

  /** Exchange the selected individual with the next, in this frame. */
  swap() {
    const { individuals } = this.scheme;
    if (!individuals.includes(this.owner)) return;
    const next = cycled(individuals, individuals.indexOf(this.owner) + 1);
    this.draft.proposals = swapped(this.draft.proposals, this.owner, next);
    this.draft.replace(swapped(this.draft.marks, this.owner, next));
    this.onChange();
  }

  draw(pen) {
    const labels = bySlot([...this.draft.marks, this.#dragged].filter(Boolean));
    const shown = bySlot([...this.#proposals(), ...labels.values()].filter(isPlaced));
    const hovered = this.stage.pointer && nearest([...shown.values()], this.stage.pointer, this.stage.reach);
    for (const individual of this.owners) {
      const colour = individual ? this.#ownerColour(individual) : "#fff";
      for (const names of this.scheme.skeleton) {
        const slots = names.map((name) => slotOf(markOf({ individual, name })));
        const ends = slots.map((slot) => shown.get(slot));
        const isDashed = !slots.every((slot) => labels.has(slot));
        if (ends.every(Boolean)) pen.line(ends, colour, { width: 1.5, isDashed });
      }
    }
    for (const [slot, mark] of shown) {
      if (labels.has(slot)) pen.dot(mark, this.#partColour(mark));
      else pen.ring(mark, this.#partColour(mark), 6, true);
      if (this.#isSelected(mark)) pen.ring(mark, "#fff", 11);
    }
    for (const individual of this.scheme.individuals) {
      const [top] = [...shown.values()].filter((mark) => mark.individual === individual).sort((a, b) => a.y - b.y);
      if (top && top !== hovered) pen.text(top, individual, this.#ownerColour(individual));
    }
    if (hovered) pen.text(hovered, hovered.name, this.#partColour(hovered));
  }

  /** All that `panel` depends on. */
  get facts() {
    return [this.slots.map((slot) => [slot.name, this.#stateOf(slot)]), this.owners, this.owner, this.selected];
  }

  panel() {
    const open = this.#openSlots();
    const tab = (individual, position) => {
      const isDone = !open.some((slot) => slot.individual === individual);
      return button(
        `${individual === SCENE ? "landmarks" : individual}${isDone ? " ✓" : ""}`,
        () => this.choose(position),
        {
          className: "chip",
          colour: this.#ownerColour(individual),
          key: position < 9 ? `${position + 1}` : "",
          "aria-pressed": individual === this.owner,
        },
      );
    };
    const row = (slot) => {
      const state = this.#stateOf(slot);
      const words = [
        element("i", { className: `swatch ${state}`, colour: this.#partColour(slot) }),
        element("span", { className: "name" }, slot.name),
        element("small", {}, STATES[state]),
      ];
      return button(words, () => this.#select(slot), { className: "row", "aria-current": this.#isSelected(slot) });
    };
    const rows = this.slots.filter((slot) => slot.individual === this.owner).map(row);
    return [this.owners.length > 1 && element("div", { className: "chips" }, this.owners.map(tab)), rows];
  }

  #stateOf(slot) {
    const isThere = (mark) => mark.individual === slot.individual && mark.name === slot.name;
    const mark = this.draft.marks.find(isThere);
    if (mark) return isPlaced(mark) ? "placed" : "hidden";
    return this.draft.proposals.some(isThere) ? "proposed" : "open";
  }

  #openSlots() {
    const filled = bySlot(this.draft.marks);
    return this.slots.filter((slot) => !filled.has(slotOf(slot)));
  }

  #proposals() {
    const filled = bySlot(this.draft.marks);
    return this.draft.proposals.filter((mark) => !filled.has(slotOf(mark)));
  }

  #isSelected(mark) {
    return this.selected?.individual === mark.individual && this.selected.name === mark.name;
  }

  #select(mark) {
    this.selected = mark && markOf({ individual: mark.individual, name: mark.name });
    this.owner = mark?.individual ?? this.owner;
    this.onChange();
  }

  /** Label these, and move on to the next slot that is open, if the selected one is not. */
  #fill(marks) {
    this.draft.replace([...bySlot([...this.draft.marks, ...marks]).values()]);
    const position = this.slots.findIndex((slot) => this.#isSelected(slot));
    const open = this.#openSlots();
    this.#select(open.find((slot) => this.slots.indexOf(slot) >= position) ?? open[0] ?? null);
  }

  #at(slot, point) {
    return { ...slot, x: rounded(point.x), y: rounded(point.y) };
  }

  #partColour(mark) {
    return cycled(this.palette.parts, [...this.scheme.parts, ...this.scheme.landmarks].indexOf(mark.name));
  }

  #ownerColour(individual) {
    return cycled(this.palette.individuals, this.owners.indexOf(individual));
  }
}
