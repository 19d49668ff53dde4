// The dialog in which any frame of any video is added to the project.

import { call, latestOnly, picture } from "../common/api.js";
import { element } from "../common/dom.js";
import { choice, field, openDialog, sentence } from "../common/messages.js";

const last = { video: "", number: 0 };

export async function openVideos(onAdded) {
  const videos = await call("videos");
  if (!videos.length) throw new Error("the project has no video; put some in its videos folder");
  const video = choice(
    videos.map((name) => [name, name]),
    videos.includes(last.video) ? last.video : videos[0],
  );
  const canvas = element("canvas", { className: "preview" });
  const slider = element("input", { type: "range", min: 0, "aria-label": "Position in the video" });
  const number = element("input", { type: "number", min: 0, required: true, "aria-label": "Frame" });
  const note = element("small");
  const show = latestOnly(async (wanted) => {
    try {
      const length = await call("video_length", { video: wanted.video });
      slider.max = length - 1;
      number.max = length - 1;
      slider.value = number.value;
      const image = await picture("video_frame", wanted);
      Object.assign(canvas, { width: image.width, height: image.height });
      canvas.getContext("2d").drawImage(image, 0, 0);
      note.textContent = `Frame ${wanted.number} of 0 to ${length - 1}. The arrow keys step.`;
    } catch (error) {
      canvas.width = 0;
      note.textContent = sentence(error.message);
    }
  });
  const go = (to) => {
    Object.assign(last, { video: video.value, number: to });
    show({ ...last });
  };
  const moveTo = (to) => {
    number.value = to;
    go(to);
  };
  video.onchange = () => moveTo(0);
  slider.oninput = () => moveTo(slider.valueAsNumber);
  number.oninput = () => number.validity.valid && go(number.valueAsNumber);
  moveTo(video.value === last.video ? last.number : 0);
  openDialog({
    title: "Add a frame from a video",
    className: "wide",
    body: [field("Video", video), canvas, element("div", { className: "inline" }, slider, number), note],
    action: "Add this frame",
    submit: async () => onAdded(await call("add_frame", last)),
  });
  slider.focus();
}
