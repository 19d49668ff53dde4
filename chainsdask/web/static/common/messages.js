// Telling the user: passing remarks, dialogs, and what fills an empty stage.

import { button, byId, element, refill } from "./dom.js";

const TOAST_MILLISECONDS = 4000;
let toastTimer;

export function toast(text, isError = false) {
  const node = byId("toast");
  node.textContent = sentence(text);
  node.className = isError ? "toast error" : "toast";
  node.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => node.toggleAttribute("hidden", true), TOAST_MILLISECONDS * (isError ? 3 : 1));
}

/** The server's messages are written to follow a colon. */
export function sentence(text) {
  const opening = /^(chainsdask|\S*[/._]\S)/.test(text) ? text : text.charAt(0).toUpperCase() + text.slice(1);
  return /[.?!]$/.test(opening) ? opening : `${opening}.`;
}

/** Do something that calls the server, and say so if it fails. */
export async function attempt(work) {
  try {
    return await work();
  } catch (error) {
    toast(error.message, true);
  }
}

/** A modal form. `submit` may throw, and the form then stays open with the reason. */
export function openDialog({ title, body, action, submit, className = "", canCancel = true }) {
  const fault = element("p", { className: "fault", role: "alert" });
  const confirm = action && element("button", { className: "primary" }, action);
  const cancel = canCancel && button(action ? "Cancel" : "Close", () => dialog.close(), { key: "Esc" });
  const form = element("form", {}, element("h2", {}, title), body, fault, element("footer", {}, cancel, confirm));
  const dialog = element("dialog", { className, "aria-label": title }, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (!confirm) return;
    confirm.disabled = true;
    try {
      await submit();
      dialog.close();
    } catch (error) {
      fault.textContent = sentence(error.message);
      confirm.disabled = false;
    }
  };
  form.oninput = () => fault.replaceChildren();
  dialog.oncancel = (event) => canCancel || event.preventDefault();
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  (form.querySelector("input, select, textarea") ?? (confirm || cancel)).focus();
  return dialog;
}

export function field(label, control, help = "") {
  return element("label", { className: "field" }, element("b", {}, label), control, help && element("small", {}, help));
}

export function choice(options, chosen) {
  const select = element(
    "select",
    {},
    options.map(([value, text]) => element("option", { value }, text)),
  );
  if (chosen !== undefined) select.value = chosen;
  return select;
}

/** Cover the stage with a message, or with null uncover it. */
export function showEmpty(message) {
  const node = byId("empty");
  node.hidden = !message;
  refill(node, message, () => [
    message?.isBusy && element("span", { className: "spinner" }),
    message && element("h2", {}, message.title),
    message?.text && element("p", {}, sentence(message.text)),
  ]);
}

export function banner(kind, text, ...buttons) {
  return element("div", { className: `banner ${kind}`, role: "alert" }, element("span", {}, sentence(text)), buttons);
}

export function commandBox(command) {
  const copy = () => attempt(() => navigator.clipboard.writeText(command).then(() => toast("Copied")));
  return element("div", { className: "command" }, element("code", {}, command), button("Copy", copy));
}
