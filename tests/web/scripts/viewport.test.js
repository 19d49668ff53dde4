import assert from "node:assert/strict";
import { test } from "node:test";
import { distance, Viewport } from "../../../chainsdask/web/static/common/viewport.js";

function fitted() {
  const view = new Viewport();
  view.resize({ width: 800, height: 600 }, { width: 400, height: 300 });
  return view;
}

test("the centre of the top-left pixel is (0, 0)", () => {
  assert.deepEqual(fitted().toPicture({ x: 1, y: 1 }), { x: 0, y: 0 });
});

test("zooming keeps the point under the mouse, also in the next frame of that size", () => {
  const view = fitted();
  const point = { x: 310, y: 45 };
  const place = view.toScreen(point);
  view.zoomBy(3, point);
  view.resize(view.screen, { width: 400, height: 300 });
  assert.equal(view.zoom, 6);
  assert.ok(distance(view.toPicture(place), point) < 1e-9);
});

test("a zoom on one frame's points does not hide the next frame's animal", () => {
  const view = fitted();
  view.frame([{ x: 10, y: 20 }]);
  view.follow([{ x: 300, y: 200 }]);
  assert.deepEqual(view.centre, { x: 300, y: 200 });
  view.follow([]);
  assert.ok(view.isFitted);
});

test("framed points are all on the screen, and larger", () => {
  const view = fitted();
  const points = [
    { x: 10, y: 20 },
    { x: 90, y: 110 },
  ];
  view.frame(points);
  assert.ok(view.zoom > 2);
  for (const { x, y } of points.map((point) => view.toScreen(point))) assert.ok(x > 0 && x < 800 && y > 0 && y < 600);
});
