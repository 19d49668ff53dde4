// The form that asks what is to be labelled.

import { call, latestOnly } from "../common/api.js";
import { button, element } from "../common/dom.js";
import { choice, field, openDialog } from "../common/messages.js";

const MOST_INDIVIDUALS = 200;

const namesIn = (text) =>
  text
    .split(/[,\n]/)
    .map((name) => name.trim())
    .filter(Boolean);

function individualsIn(text) {
  if (!/^\d+$/.test(text.trim())) return namesIn(text);
  const count = Number(text);
  if (count > MOST_INDIVIDUALS) throw new Error(`the limit is ${MOST_INDIVIDUALS} individuals`);
  return count > 1 ? Array.from({ length: count }, (_, number) => `individual${number + 1}`) : [];
}

/** A list of pairs of parts, with two menus to add one. */
class PairList {
  isEdited = false;
  #parts = [];
  #chips = element("div", { className: "chips" });

  constructor(title, help, sign, pairs) {
    this.pairs = pairs;
    this.sign = sign;
    this.menus = ["first", "second"].map((which) => element("select", { "aria-label": `${title}: ${which} part` }));
    const add = button("Add", () => this.#add(), { "aria-label": `Add to ${title}` });
    const controls = element("div", { className: "inline" }, this.menus, add);
    const heading = element("b", {}, title);
    this.node = element("div", { className: "field" }, heading, controls, this.#chips, element("small", {}, help));
  }

  /** Those whose parts are both still named. */
  get value() {
    return this.pairs.filter((pair) => pair.every((part) => this.#parts.includes(part)));
  }

  offer(parts) {
    this.#parts = parts;
    for (const [position, menu] of this.menus.entries()) {
      menu.replaceChildren(...parts.map((part) => element("option", { value: part }, part)));
      menu.value = parts[position] ?? "";
    }
    this.show();
  }

  show() {
    const chip = (pair) => {
      const remove = () => this.#set(this.pairs.filter((other) => other !== pair));
      return button(`${pair.join(` ${this.sign} `)} ✕`, remove, { className: "tag", title: "Remove" });
    };
    this.#chips.replaceChildren(...this.value.map(chip));
  }

  #add() {
    const pair = this.menus.map((menu) => menu.value);
    const isKnown = this.pairs.some((other) => pair.every((part) => other.includes(part)));
    if (pair[0] !== pair[1] && !isKnown) this.#set([...this.pairs, pair]);
  }

  #set(pairs) {
    this.pairs = pairs;
    this.isEdited = true;
    this.show();
  }
}

export function openSetup(scheme, onSaved) {
  const isNew = !scheme.parts.length && !scheme.classes.length;
  const kinds = [
    ["parts", "Body parts, as points"],
    ["boxes", "Whole objects, as boxes"],
  ];
  const kind = choice(kinds, scheme.classes.length ? "boxes" : "parts");
  const text = (names, placeholder) => element("input", { value: names.join(", "), placeholder, spellcheck: false });
  const parts = text(scheme.parts, "snout, left_ear, right_ear, tail_base");
  const individuals = text(scheme.individuals, "1");
  const classes = text(scheme.classes, "mouse, pup");
  const skeleton = new PairList("Skeleton", "Optional. The parts to join with a line.", "–", scheme.skeleton);
  const pairHelp = "The parts that change places in a mirror. Those named left and right are paired for you.";
  const pairs = new PairList("Left and right", pairHelp, "↔", scheme.pairs);
  pairs.isEdited = scheme.pairs.length > 0;
  const guessPairs = latestOnly(async (names) => {
    const guessed = await call("guess_pairs", { parts: names }).catch(() => []);
    if (!pairs.isEdited) pairs.pairs = guessed;
    pairs.show();
  });
  parts.oninput = () => {
    skeleton.offer([...namesIn(parts.value), ...scheme.landmarks]);
    pairs.offer(namesIn(parts.value));
    guessPairs(namesIn(parts.value));
  };
  const ofParts = element("div", {}, [
    field("Parts", parts, "With commas between them, in the order in which you will click them."),
    field("Individuals", individuals, "How many animals are filmed together, or their names: female, male."),
    skeleton.node,
    pairs.node,
  ]);
  const ofBoxes = field("Kinds of object", classes, "With commas between them.");
  kind.onchange = () => {
    ofParts.hidden = kind.value !== "parts";
    ofBoxes.hidden = kind.value === "parts";
  };
  const asked = () => ({
    parts: namesIn(parts.value),
    individuals: individualsIn(individuals.value),
    landmarks: scheme.landmarks,
    skeleton: skeleton.value,
    pairs: pairs.value,
  });
  kind.onchange();
  parts.oninput();
  openDialog({
    title: isNew ? "What do you want to find?" : "What this project finds",
    body: [field("Find", kind), ofParts, ofBoxes],
    action: isNew ? "Start labelling" : "Save",
    canCancel: !isNew,
    submit: async () => {
      await call("set_scheme", { scheme: kind.value === "parts" ? asked() : { classes: namesIn(classes.value) } });
      await onSaved();
    },
  });
  (ofParts.hidden ? classes : parts).focus();
}
