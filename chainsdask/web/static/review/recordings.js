// The list of recordings.

import { button, element } from "../common/dom.js";

function summaryOf({ is_done: isDone, verdict }) {
  if (!isDone) return { text: "not finished yet" };
  if (!verdict) return { text: "being looked over" };
  if (verdict.fault) return { text: "has a fault", className: "fault" };
  const percent = Math.round(100 * verdict.unsure_share);
  const troubles = [percent > 0 && `${percent}% unsure`, verdict.doubtful > 0 && `${verdict.doubtful} to check`];
  const text = troubles.filter(Boolean).join(", ");
  return text ? { text, className: "doubt" } : { text: `score ${verdict.mean_score.toFixed(2)}` };
}

export function recordingRows(recordings, chosen, open) {
  return recordings.map((recording) => {
    const { name } = recording;
    const { text, className = "" } = summaryOf(recording);
    const words = element("span", { className: "name" }, name, element("small", { className }, text));
    return button(words, () => open(name), { className: "row", title: name, "aria-current": name === chosen });
  });
}
