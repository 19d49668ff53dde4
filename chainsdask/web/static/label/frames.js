// The list of frames.

import { button, element } from "../common/dom.js";

const STATUS_WORDS = { new: "", begun: "begun", done: "done" };

export function frameRows(frames, chosen, open) {
  const row = ({ name, status, doubt }) => {
    const [folder, image] = name.split("/");
    const words = [
      element("i", { className: `tick ${status}` }),
      element(
        "span",
        { className: "name" },
        image.replace(/^img0*(\d+)\.png$/, "Frame $1"),
        element("small", {}, folder),
      ),
      element("small", {}, STATUS_WORDS[status] || (doubt === null ? "" : "suggested")),
    ];
    return button(words, () => open(name), {
      className: "row",
      title: name,
      "aria-current": name === chosen,
    });
  };
  return frames.map(row);
}
