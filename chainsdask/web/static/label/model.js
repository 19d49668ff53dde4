// The panel about the model: its training, how its error falls, and the command that runs it.

import { call } from "../common/api.js";
import { button, counted, element } from "../common/dom.js";
import { attempt, choice, commandBox, field, openDialog, sentence } from "../common/messages.js";

const EFFORTS = [
  ["normal", "Normal: a few minutes"],
  ["thorough", "Thorough: the most accurate, about five times as long"],
  ["quick", "Quick: rough, in seconds"],
];
const CHART = { width: 240, height: 84, margin: 12 };

const finishedIn = (state) => state.frames.filter((frame) => frame.status === "done").length;

function errorText(error, scheme) {
  return scheme.classes.length ? `${error.toFixed(0)}%` : `${error.toFixed(1)} px`;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** The error of each quick model, from zero up, against its number of frames. */
function chart(scores, scheme) {
  const { width, height, margin } = CHART;
  const floor = height - 16;
  const most = Math.max(...scores.map((score) => score.error)) || 1;
  const first = scores[0];
  const last = scores.at(-1);
  const across = (score) =>
    margin + ((width - 2 * margin) * (score.frames - first.frames)) / (last.frames - first.frames || 1);
  const down = (score) => floor - ((floor - 8) * score.error) / most;
  const dot = (score) => {
    const title = shape("title", {}, `${errorText(score.error, scheme)} with ${counted(score.frames, "frame")}`);
    return shape("circle", { cx: across(score), cy: down(score), r: 3.5 }, title);
  };
  return shape(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, class: "chart", role: "img", "aria-label": "The error as frames were added" },
    shape("line", { x1: 0, x2: width, y1: floor, y2: floor }),
    shape("polyline", { points: scores.map((score) => `${across(score)},${down(score)}`).join(" ") }),
    ...scores.map(dot),
    shape("text", { x: 0, y: height - 2 }, `${first.frames} frames: ${errorText(first.error, scheme)}`),
    shape("text", { x: width, y: height - 2, "text-anchor": "end" }, `${last.frames} frames`),
  );
}

function activity(state, refresh) {
  const { progress, is_final: isFinal, next_at: nextAt, scores } = state.learner;
  if (progress) {
    const what = isFinal ? "Training the model" : "Learning from your labels";
    return [
      element("p", {}, `${what}, ${Math.round(progress.seconds)} s`),
      element("progress", { value: progress.share }),
      element("small", {}, progress.stage),
      isFinal && button("Stop training", () => attempt(() => call("stop_training").then(refresh))),
    ];
  }
  const more = counted(Math.max(nextAt - finishedIn(state), 1), "more frame");
  const text = scores.length ? `It learns again after ${more}.` : `After ${more}, it starts to suggest labels for you.`;
  return element("p", { className: "quiet" }, text);
}

export function modelPanel(state, refresh) {
  const { scheme, learner } = state;
  const scores = learner.scores.filter((score) => score.error !== null);
  const meaning = scheme.classes.length ? "error" : "typical error";
  const figure = (score) =>
    element(
      "p",
      { className: "figure" },
      element("b", {}, errorText(score.error, scheme)),
      `${meaning} on unseen frames`,
    );
  const isTraining = learner.progress && learner.is_final;
  return [
    scores.length > 0 && figure(scores.at(-1)),
    scores.length > 1 && chart(scores, scheme),
    learner.fault && element("p", { className: "fault" }, sentence(`Training failed: ${learner.fault}`)),
    activity(state, refresh),
    !isTraining && button("Train the model", () => openTraining(state, refresh), { className: "primary", key: "T" }),
    !isTraining && learner.final && element("div", { className: "result" }, finalModel(state)),
  ];
}

function finalModel({ learner, scheme, detect_command: command }) {
  const { frames, error } = learner.final;
  const accuracy = error === null ? "" : `, with an error of ${errorText(error, scheme)}`;
  const text = `The model is trained on ${counted(frames, "frame")}${accuracy}. To run it on all the videos, from the folder where you started this page:`;
  return [element("p", {}, text), commandBox(command)];
}

export function openTraining(state, refresh) {
  const finished = finishedIn(state);
  const effort = choice(EFFORTS);
  const advice = finished < 30 ? " About 50 varied frames usually give a good model." : "";
  const replaces = state.learner.final ? " It replaces the model that is there." : "";
  openDialog({
    title: "Train the model",
    body: [
      element("p", {}, `You have finished ${counted(finished, "frame")}.${advice}`),
      element(
        "p",
        { className: "quiet" },
        `It goes in the project's model folder.${replaces} You can go on labelling.`,
      ),
      !state.scheme.classes.length && field("Effort", effort),
    ],
    action: "Train",
    submit: async () => {
      if (state.frames.every((frame) => frame.status === "new")) throw new Error("label some frames first");
      await call("train", { effort: effort.value });
      await refresh();
    },
  });
}
