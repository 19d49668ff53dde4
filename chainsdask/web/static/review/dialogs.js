// The review page's dialogs: a correction, and why the model answered as it did.

import { latestOnly, pictureFile } from "../common/api.js";
import { element } from "../common/dom.js";
import { choice, field, openDialog, sentence } from "../common/messages.js";

const WORDS = {
  swap: { title: "Swap two individuals", action: "Swap", labels: ["Swap", "with"] },
  merge: { title: "Two identities are one animal", action: "Merge", labels: ["Keep the name of", "and give it to"] },
  delete: { title: "Delete an individual", action: "Delete", labels: ["Delete"] },
};

/** `correct(instances, start, stop)` makes the correction. */
export function openCorrection(action, subjects, instances, correct) {
  const { player } = subjects;
  const { labels, ...words } = WORDS[action];
  const options = subjects.known.map((instance) => [instance, subjects.nameOf(instance)]);
  const menus = labels.map((_, position) => choice(options, instances[position]));
  // One that vanished long ago is in no menu, but can be typed by its number.
  const number = element("input", { type: "number", min: 0, placeholder: "number" });
  const mayBeLost = action === "merge" && !player.details.individuals.length;
  const first = element("input", { type: "number", min: 0, required: true, value: player.shown.position });
  const last = element("input", { type: "number", min: 0, placeholder: "the end" });
  openDialog({
    ...words,
    body: [
      labels.map((label, position) => field(label, menus[position])),
      mayBeLost && field("Or keep the number of an earlier individual", number),
      element("div", { className: "inline" }, field("From frame", first), field("To frame", last)),
      element("small", {}, "The run's own results are kept, and Ctrl+Z takes a correction back."),
    ],
    submit: () => {
      const chosen = menus.map((menu) => Number(menu.value));
      if (number.value) chosen[0] = number.valueAsNumber;
      return correct(chosen, first.valueAsNumber, last.value ? last.valueAsNumber + 1 : null);
    },
  });
}

export function openExplanation({ state, player, selected }) {
  const image = element("img", { alt: "Why the model answered as it did", hidden: true });
  const note = element("p", { className: "quiet" });
  const parts = choice([["", "The least certain"], ...state.names.map((name) => [name, name])]);
  const frame = { recording: player.recording, position: player.shown.position };
  const show = latestOnly(async (part) => {
    Object.assign(note, { className: "quiet busy", textContent: "Asking the model" });
    try {
      const asked = { ...frame, ...(part && { part }), ...(selected !== null && { instance: selected }) };
      const file = await pictureFile("explanation", asked);
      URL.revokeObjectURL(image.src);
      Object.assign(image, { src: URL.createObjectURL(file), hidden: false });
      Object.assign(note, { className: "quiet", textContent: "" });
    } catch (error) {
      Object.assign(note, { className: "fault", textContent: sentence(error.message) });
    }
  });
  parts.onchange = () => show(parts.value);
  show("");
  const body = [
    state.finds === "parts" && field("Part", parts),
    note,
    element("figure", { className: "explanation" }, image),
  ];
  openDialog({ title: `Why, in frame ${frame.position}?`, className: "wide", body });
}
