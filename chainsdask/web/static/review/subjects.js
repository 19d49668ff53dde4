// The run's animals in one frame: drawn in their colours, listed, and chosen.

import { button, cycled, element } from "../common/dom.js";
import { distance, nearest } from "../common/viewport.js";
import { cornersOf } from "../editing/boxes.js";

const LOW_SCORE = 0.5;
// A click chooses an animal from this many times as far as it picks up a point.
const CHOOSING_REACH = 4;

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const pointsOf = (subject) => subject.marks.flatMap((mark) => (mark.width === null ? mark : cornersOf(mark)));

function middleOf(subject) {
  const points = pointsOf(subject);
  return { x: mean(points.map((point) => point.x)), y: mean(points.map((point) => point.y)) };
}

export class Subjects {
  /** An instance, or null. */
  selected = null;
  hasTrails = true;
  isHidden = false;

  constructor(state, player, stage, onChange) {
    Object.assign(this, { state, player, stage, onChange });
  }

  get present() {
    return this.player.shown?.poses?.subjects ?? [];
  }

  /** The instances to offer: those with names, and those seen in the last few frames. */
  get known() {
    const seen = (this.player.shown?.earlier ?? []).flatMap((frame) => frame.subjects);
    const recent = this.player.details.has_identities ? seen : this.present;
    const instances = new Set([...this.player.details.individuals.keys(), ...recent.map((one) => one.instance)]);
    return [...instances].sort((first, second) => first - second);
  }

  /** Those of the selected animal if it is there, and else of all. */
  get points() {
    const chosen = this.present.filter((subject) => subject.instance === this.selected);
    return (chosen.length ? chosen : this.present).flatMap(pointsOf);
  }

  nameOf(instance) {
    const { individuals, has_identities: hasIdentities } = this.player.details;
    return individuals[instance] ?? `${hasIdentities ? "individual" : "instance"} ${instance}`;
  }

  /** The other animal that is nearest an instance. */
  neighbourOf(instance) {
    const own = this.present.find((subject) => subject.instance === instance);
    const gap = (subject) => (own ? distance(middleOf(own), middleOf(subject)) : 0);
    const [other] = this.present.filter((subject) => subject !== own).sort((first, second) => gap(first) - gap(second));
    return other?.instance ?? this.known.find((known) => known !== instance) ?? instance;
  }

  select(instance) {
    this.selected = instance === this.selected ? null : (instance ?? null);
    this.onChange();
  }

  click(point, reach) {
    const targets = this.present.flatMap((subject) =>
      [...pointsOf(subject), middleOf(subject)].map((target) => ({ ...target, instance: subject.instance })),
    );
    this.select(nearest(targets, point, CHOOSING_REACH * reach)?.instance);
  }

  draw(pen) {
    if (this.isHidden) return;
    const hasIdentities = this.player.details.has_identities;
    for (const subject of this.present) {
      const colour = this.#colourOf(subject.instance);
      const width = subject.instance === this.selected ? 3 : 1.5;
      if (hasIdentities && this.hasTrails) pen.line(this.#trailOf(subject.instance), colour, { opacity: 0.55 });
      if (this.state.finds === "parts") this.#drawPose(pen, subject, colour, width);
      else pen.line(pointsOf(subject), colour, { width, isClosed: true, isDashed: subject.scores[0] < LOW_SCORE });
    }
    for (const subject of this.present) {
      const [top] = pointsOf(subject).sort((first, second) => first.y - second.y);
      const kind = this.state.finds === "objects" ? subject.marks[0].name : "";
      const isNamed = hasIdentities && (this.player.details.individuals.length > 0 || this.known.length > 1);
      if (isNamed || kind)
        pen.text(top, isNamed ? this.nameOf(subject.instance) : kind, this.#colourOf(subject.instance));
    }
    const scored = this.present.flatMap(({ marks, scores }) => marks.map((mark, i) => ({ ...mark, score: scores[i] })));
    const hovered = this.stage.pointer && nearest(scored, this.stage.pointer, this.stage.reach);
    if (hovered) pen.text(hovered, `${hovered.name} ${hovered.score.toFixed(2)}`, "#fff");
  }

  /** All that `panel` depends on. */
  get facts() {
    return [this.selected, this.known.map((instance) => [this.nameOf(instance), instance, this.#scoreText(instance)])];
  }

  panel() {
    const row = (instance, position) => {
      const words = [
        element("i", { className: "swatch placed", colour: this.#colourOf(instance) }),
        element("span", { className: "name" }, this.nameOf(instance)),
        element("small", {}, this.#scoreText(instance)),
      ];
      const key = position < 9 ? `${position + 1}` : "";
      // While it plays, the row is replaced too often for a whole click.
      const onpointerdown = () => this.select(instance);
      const onclick = (event) => event.detail || this.select(instance);
      return button(words, onclick, {
        className: "row",
        key,
        onpointerdown,
        "aria-current": instance === this.selected,
      });
    };
    return this.known.length ? this.known.map(row) : element("p", { className: "quiet" }, "None in this frame.");
  }

  #scoreText(instance) {
    const subject = this.present.find((subject) => subject.instance === instance);
    return subject ? `score ${mean(subject.scores).toFixed(2)}` : "not seen";
  }

  #drawPose(pen, { marks, scores }, colour, width) {
    for (const names of this.player.details.skeleton) {
      const ends = names.map((name) => marks.find((mark) => mark.name === name));
      if (ends.every(Boolean)) pen.line(ends, colour, { width });
    }
    for (const [i, mark] of marks.entries()) {
      if (scores[i] < LOW_SCORE) pen.ring(mark, colour, 2.5 + width / 2);
      else pen.dot(mark, colour, 2.5 + width / 2);
    }
  }

  #trailOf(instance) {
    const own = this.player.shown.earlier.flatMap((frame) => frame.subjects.filter((one) => one.instance === instance));
    return own.map(middleOf);
  }

  #colourOf(instance) {
    return cycled(this.state.palette.individuals, instance);
  }
}
