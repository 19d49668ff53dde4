// @ts-check
// The shapes of an arena file: a polygon is a list of [x, y], and a circle has a centre and a radius.

import { distance } from "../common/viewport.js";

/**
 * @typedef {import("../common/viewport.js").Point} Point
 * @typedef {[number, number][] | {centre: [number, number], radius: number}} Shape
 */

const CIRCLE_CORNERS = 72;

/** @param {number} value */
const tenths = (value) => Math.round(value * 10) / 10;

/** @param {Point} point @returns {[number, number]} */
export const asPair = ({ x, y }) => [tenths(x), tenths(y)];

/** @param {[number, number]} pair */
export const asPoint = ([x, y]) => ({ x, y });

/** Two corners give a rectangle. @param {Point[]} corners @returns {Shape} */
export function polygonThrough(corners) {
  const [first, second] = corners;
  const rectangle = () => [first, { x: second.x, y: first.y }, second, { x: first.x, y: second.y }];
  return (corners.length === 2 ? rectangle() : corners).map(asPair);
}

/** @param {Point} centre @param {Point} edge @returns {Shape} */
export function circleThrough(centre, edge) {
  return { centre: asPair(centre), radius: tenths(distance(centre, edge)) };
}

/** @param {Shape} shape @returns {Point[]} */
export function outlineOf(shape) {
  if (Array.isArray(shape)) return shape.map(asPoint);
  const { x, y } = asPoint(shape.centre);
  const angles = Array.from({ length: CIRCLE_CORNERS }, (_, corner) => (2 * Math.PI * corner) / CIRCLE_CORNERS);
  return angles.map((angle) => ({ x: x + shape.radius * Math.cos(angle), y: y + shape.radius * Math.sin(angle) }));
}

/** The points by which it is dragged, each with the shape that results. @param {Shape} shape */
export function handlesOf(shape) {
  if (Array.isArray(shape)) {
    return shape.map((corner) => ({
      ...asPoint(corner),
      moved: (/** @type {Point} */ to) => shape.map((other) => (other === corner ? asPair(to) : other)),
    }));
  }
  const centre = asPoint(shape.centre);
  return [
    { ...centre, moved: (/** @type {Point} */ to) => ({ ...shape, centre: asPair(to) }) },
    { x: centre.x + shape.radius, y: centre.y, moved: (/** @type {Point} */ to) => circleThrough(centre, to) },
  ];
}
