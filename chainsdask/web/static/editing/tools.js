// What the tools for points and for boxes share.

import { BoxTool } from "./boxes.js";
import { PointTool } from "./points.js";

export function toolFor(draft, scheme, palette, stage, onChange) {
  const Tool = scheme.classes.length ? BoxTool : PointTool;
  return new Tool(draft, scheme, palette, stage, onChange);
}

/** The keys that edit a frame. `current()` gives the tool, or null while there is nothing to edit. */
export function editingCommands(current, stage, undo, redo) {
  const group = "This frame";
  const hasTool = () => Boolean(current());
  const hasPoints = () => current() instanceof PointTool;
  const hasBoxes = () => current() instanceof BoxTool;
  const hasSeveral = () => current()?.scheme.individuals.length > 1;
  const step = (key) => current().step(key === "S" ? 1 : -1);
  const choose = (key) => current().choose(Number(key) - 1);
  const digits = { keys: [..."123456789"], shown: ["1–9"], run: choose };
  const zoom = () => {
    stage.view.frame(current().points);
    stage.redraw();
  };
  const commands = [
    { keys: ["H"], text: "The part is hidden", hint: "hidden", when: hasPoints, run: () => current().hide() },
    { keys: ["Shift+H"], text: "The rest of this animal is hidden", when: hasPoints, run: () => current().hideRest() },
    { keys: ["W", "S"], shown: ["W", "S"], text: "Previous and next part", hint: "part", when: hasPoints, run: step },
    { ...digits, text: "Choose an individual", when: hasSeveral },
    { keys: ["X"], text: "Swap this individual with the next", when: hasSeveral, run: () => current().swap() },
    { keys: ["H"], text: "There is no object", hint: "no object", when: hasBoxes, run: () => current().hide() },
    { keys: ["Shift+H"], text: "Drop all the suggested boxes", when: hasBoxes, run: () => current().hideRest() },
    { keys: ["W", "S"], shown: ["W", "S"], text: "Previous and next box", hint: "box", when: hasBoxes, run: step },
    { ...digits, text: "Choose the kind of object", when: hasBoxes },
    { keys: ["Delete", "Backspace"], shown: ["Delete"], text: "Remove the label", run: () => current().clear() },
    { keys: ["Ctrl+Z"], text: "Undo", hint: "undo", run: undo },
    { keys: ["Ctrl+Shift+Z", "Ctrl+Y"], shown: ["Ctrl+Y"], text: "Redo", run: redo },
    { keys: ["Z"], text: "Zoom on the animals", group: "View", run: zoom },
  ];
  return [
    ...commands.map((command) => ({ group, when: hasTool, ...command })),
    ...stage.crosshairCommands(group, hasTool),
  ];
}
