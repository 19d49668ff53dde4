// @ts-check
// Which part of a picture is on the screen. In the picture, (0, 0) is the centre of the top-left pixel.

/** @typedef {{x: number, y: number}} Point */
/** @typedef {{width: number, height: number}} Size */

const MOST_ZOOM = 40;
// How far out the user may zoom, as a share of the zoom at which the whole picture fits.
const LEAST_SHARE = 0.5;
// The share of the screen that framed points fill, and the fewest pixels of the picture around them.
const FRAMED_SHARE = 0.6;
const LEAST_FRAMED = 60;

export class Viewport {
  screen = { width: 1, height: 1 };
  picture = { width: 1, height: 1 };
  centre = { x: 0, y: 0 };
  zoom = 1;
  isFitted = true;
  /** Whether the last change was a zoom on some points. */
  isFramed = false;

  /** A picture of the same size keeps the view. @param {Size} screen @param {Size} picture */
  resize(screen, picture) {
    const isOtherSize = picture.width !== this.picture.width || picture.height !== this.picture.height;
    this.screen = screen;
    this.picture = { width: picture.width, height: picture.height };
    if (this.isFitted || isOtherSize) this.fit();
  }

  get fittingZoom() {
    return Math.min(this.screen.width / this.picture.width, this.screen.height / this.picture.height);
  }

  fit() {
    this.centre = { x: (this.picture.width - 1) / 2, y: (this.picture.height - 1) / 2 };
    this.zoom = this.fittingZoom;
    this.isFitted = true;
    this.isFramed = false;
  }

  /** @param {Point} point */
  toScreen(point) {
    return {
      x: (point.x - this.centre.x) * this.zoom + this.screen.width / 2,
      y: (point.y - this.centre.y) * this.zoom + this.screen.height / 2,
    };
  }

  /** @param {Point} place */
  toPicture(place) {
    return {
      x: (place.x - this.screen.width / 2) / this.zoom + this.centre.x,
      y: (place.y - this.screen.height / 2) / this.zoom + this.centre.y,
    };
  }

  /** The nearest point that is in the picture. @param {Point} point */
  inside(point) {
    return { x: clamp(point.x, -0.5, this.picture.width - 0.5), y: clamp(point.y, -0.5, this.picture.height - 0.5) };
  }

  /** `point` stays where it is on the screen. @param {number} factor @param {Point} point */
  zoomBy(factor, point) {
    const before = this.toScreen(point);
    this.zoom = clamp(this.zoom * factor, this.fittingZoom * LEAST_SHARE, Math.max(MOST_ZOOM, this.fittingZoom));
    const after = this.toScreen(point);
    this.panBy(before.x - after.x, before.y - after.y);
  }

  /** Move the picture by so many of the screen's pixels. @param {number} across @param {number} down */
  panBy(across, down) {
    this.centre = this.inside({ x: this.centre.x - across / this.zoom, y: this.centre.y - down / this.zoom });
    this.isFitted = false;
    this.isFramed = false;
  }

  /** Zoom on the points. With a `share` below 1, go only that part of the way. @param {Point[]} points */
  frame(points, share = 1) {
    if (!points.length) return;
    const [left, right] = extremes(points.map((point) => point.x));
    const [top, bottom] = extremes(points.map((point) => point.y));
    const across = this.screen.width / Math.max(right - left, LEAST_FRAMED);
    const down = this.screen.height / Math.max(bottom - top, LEAST_FRAMED);
    const zoom = Math.max(FRAMED_SHARE * Math.min(across, down), this.fittingZoom);
    this.zoom += share * (zoom - this.zoom);
    this.centre = {
      x: this.centre.x + share * ((left + right) / 2 - this.centre.x),
      y: this.centre.y + share * ((top + bottom) / 2 - this.centre.y),
    };
    this.isFitted = false;
    this.isFramed = true;
  }

  /** For a new frame: if the last was zoomed on its points, zoom on this one's, or show it all. @param {Point[]} points */
  follow(points) {
    if (!this.isFramed) return;
    if (points.length) this.frame(points);
    else this.fit();
  }

  /** Pan, if that is needed to show the point. @param {Point} point */
  reveal(point) {
    const { x, y } = this.toScreen(point);
    if (x >= 0 && y >= 0 && x <= this.screen.width && y <= this.screen.height) return;
    this.centre = this.inside(point);
  }
}

/** @param {number} value @param {number} least @param {number} most */
export function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}

/** @param {Point} first @param {Point} second */
export function distance(first, second) {
  return Math.hypot(first.x - second.x, first.y - second.y);
}

/** @template {Point} P @param {P[]} points @param {Point} to @param {number} reach @returns {P | undefined} */
export function nearest(points, to, reach) {
  const near = points.filter((point) => distance(point, to) <= reach);
  return near.sort((first, second) => distance(first, to) - distance(second, to))[0];
}

/** To a hundredth of a pixel, which is finer than any click. @param {number} value */
export function rounded(value) {
  return Math.round(value * 100) / 100;
}

/** @param {number[]} values */
function extremes(values) {
  return [Math.min(...values), Math.max(...values)];
}
