// The list of recordings.

import { button, element } from "../common/dom.js";

function summaryOf({ is_done: isDone, quality }) {
  if (!isDone) return { text: "not finished yet" };
  if (!quality) return { text: "being looked over" };
  if (quality.fault) return { text: "has a fault", className: "fault" };
  const percent = Math.round(100 * quality.unsure_share);
  const troubles = [percent > 0 && `${percent}% unsure`, quality.doubtful > 0 && `${quality.doubtful} to check`];
  const text = troubles.filter(Boolean).join(", ");
  return text ? { text, className: "doubt" } : { text: `score ${quality.mean_score.toFixed(2)}` };
}

export function recordingRows(recordings, chosen, open) {
  return recordings.map((recording) => {
    const { name } = recording;
    const { text, className = "" } = summaryOf(recording);
    const words = element("span", { className: "name" }, name, element("small", { className }, text));
    return button(words, () => open(name), { className: "row", title: name, "aria-current": name === chosen });
  });
}
