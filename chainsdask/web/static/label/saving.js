// Saying whether the labels are saved, and what to do if they are not.

import { button, counted } from "../common/dom.js";
import { banner, sentence } from "../common/messages.js";

export function savingStatus(outbox) {
  if (outbox.faults.size)
    return { className: "status bad", text: `${counted(outbox.pending.length, "edit")} not saved` };
  return outbox.pending.length ? { className: "status", text: "Saving" } : { className: "status good", text: "Saved" };
}

/** For the first edit that was refused. */
export function savingBanner(outbox) {
  const [refused] = outbox.faults;
  if (!refused) return null;
  const [edit, fault] = refused;
  const giveUp = () => {
    outbox.forget(edit);
    outbox.flush();
  };
  if (fault.isConflict) {
    const text = `Not saved: in ${edit.frame}, ${fault.message}. Which is right?`;
    return banner(
      "bad",
      text,
      button("Keep mine", () => outbox.insist(edit.frame)),
      button("Keep theirs", giveUp),
    );
  }
  const safety = outbox.isStored
    ? "Your edits are kept in this browser, and will be saved as soon as they can be."
    : "Keep this tab open: your edits will be saved as soon as they can be.";
  return banner(
    "bad",
    `Not saved. ${sentence(fault.message)} ${safety}`,
    !fault.isGone && button("Give up this edit", giveUp),
  );
}

/** A browser may forbid a page its storage. */
export function browserStorage() {
  try {
    return localStorage;
  } catch {
    return null;
  }
}
