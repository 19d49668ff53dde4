// One table of commands gives the keys, the strip of hints and the list behind "?".
// A command has `keys`, `text`, a `group` and `run(key)`; and perhaps `when()`, a short `hint`, and keys to be `shown`.

import { byId, element, refill } from "./dom.js";
import { openDialog } from "./messages.js";

const SYMBOLS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc", Delete: "Del" };

function nameOf(event) {
  const isLetter = /^[a-z]$/i.test(event.key);
  const key = event.key === " " ? "Space" : isLetter ? event.key.toUpperCase() : event.key;
  // Digits and signs need Shift on some keyboards, so there it is no part of the name.
  const shift = event.shiftKey && (isLetter || key.length > 1) ? "Shift+" : "";
  return `${event.ctrlKey || event.metaKey ? "Ctrl+" : ""}${shift}${key}`;
}

function isForTheFocus(event) {
  if (document.querySelector("dialog[open]")) return true;
  if (event.target.closest("dialog")) return false; // It has just closed, and has yet to give up the focus.
  if (event.target.matches("input, select, textarea")) return true;
  return event.target.matches("button") && (event.key === " " || event.key === "Enter");
}

function keyCaps(keys) {
  return keys.map((key) =>
    element(
      "kbd",
      {},
      key.replace(/\w+$/, (name) => SYMBOLS[name] ?? name),
    ),
  );
}

export class Keys {
  constructor(commands) {
    const help = { keys: ["?"], text: "Show all the keys", hint: "all keys", group: "View", run: () => this.showAll() };
    this.commands = [...commands, help];
    document.addEventListener("keydown", (event) => {
      const name = nameOf(event);
      const command = isForTheFocus(event) ? null : this.active().find(({ keys }) => keys.includes(name));
      if (!command) return;
      event.preventDefault();
      command.run(name);
    });
    // A button that was clicked must not take the next Space or Enter.
    document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
    byId("help").onclick = () => this.showAll();
  }

  active() {
    return this.commands.filter((command) => command.when?.() ?? true);
  }

  showHints() {
    const hinted = this.active().filter((command) => command.hint);
    const hint = (command) => element("span", {}, keyCaps(command.shown ?? command.keys.slice(0, 1)), command.hint);
    refill(byId("hints"), hinted, () => hinted.map(hint));
  }

  showAll() {
    const active = this.active();
    const row = ({ keys, shown, text }) => [element("dt", {}, keyCaps(shown ?? keys)), element("dd", {}, text)];
    const section = (group) => {
      const rows = active.filter((command) => command.group === group).map(row);
      return element("section", {}, element("h3", {}, group), element("dl", {}, rows));
    };
    const groups = [...new Set(active.map((command) => command.group))];
    const mouse =
      "With the mouse: the wheel zooms, and dragging the picture pans. While drawing boxes, hold Shift to pan.";
    const body = [element("div", { className: "key-list" }, groups.map(section)), element("small", {}, mouse)];
    openDialog({ title: "Keys", className: "wide", body });
  }
}
