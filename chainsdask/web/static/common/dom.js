// Building the page. Every string becomes a text node, so no name can ever be taken for HTML.

export const byId = (id) => document.getElementById(id);

/** An element. Properties are assigned as they are, but for `colour`, and those with a hyphen, which are attributes. */
export function element(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name === "colour") node.style.setProperty("--colour", value);
    else if (name.includes("-")) node.setAttribute(name, value);
    else node[name] = value;
  }
  node.append(...present(children));
  return node;
}

export function button(text, onclick, { key = "", ...properties } = {}) {
  return element("button", { type: "button", onclick, ...properties }, text, key && element("kbd", {}, key));
}

const drawn = new WeakMap();

/** Fill a node with what `build` returns, unless `facts` are as last time. That keeps its focus and its scrolling. */
export function refill(node, facts, build) {
  const signature = JSON.stringify(facts);
  if (drawn.get(node) === signature) return false;
  drawn.set(node, signature);
  node.replaceChildren(...present([build()]));
  return true;
}

function present(children) {
  return children.flat(Number.POSITIVE_INFINITY).filter(Boolean);
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export const lastStep = (path) => path.split("/").at(-1);

export const cycled = (items, position) => items[((position % items.length) + items.length) % items.length];
