// Calling the server's functions. See web/application.py.

const GONE = "chainsdask does not answer. Start the same command again, and open the link that it prints.";
const RESTARTED = "chainsdask was started again. Open the new link that it printed.";

export class CallError extends Error {
  constructor(message, status) {
    super(message);
    this.isConflict = status === 409;
    this.isGone = status === 0 || status === 403;
  }
}

async function answer(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new CallError(GONE, 0);
  });
  if (response.ok) return response;
  if (response.status === 403) throw new CallError(RESTARTED, 403);
  const { error } = await response.json().catch(() => ({ error: "chainsdask failed; its terminal says why" }));
  throw new CallError(error, response.status);
}

export async function call(action, parameters = {}) {
  return (await answer(`api/${action}`, { method: "POST", body: JSON.stringify(parameters) })).json();
}

export async function pictureFile(name, parameters) {
  return (await answer(`picture/${name}?${new URLSearchParams(parameters)}`)).blob();
}

export async function picture(name, parameters) {
  return createImageBitmap(await pictureFile(name, parameters));
}

/** A function that runs `work` for one value at a time. Of the values that come meanwhile, only the last is done. */
export function latestOnly(work) {
  let waiting = null;
  let isBusy = false;
  return async (value) => {
    waiting = { value };
    if (isBusy) return;
    isBusy = true;
    try {
      while (waiting) {
        const next = waiting.value;
        waiting = null;
        await work(next);
      }
    } finally {
      isBusy = false;
    }
  };
}

/** Call `work` for ever, with a pause after each call. */
export async function repeat(work, milliseconds) {
  try {
    await work();
  } finally {
    setTimeout(() => repeat(work, milliseconds), milliseconds);
  }
}
