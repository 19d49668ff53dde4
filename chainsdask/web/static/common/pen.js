// Drawing at a picture's points, in sizes that do not change with the zoom. A dark edge keeps all of it legible.

const EDGE = "rgb(0 0 0 / 65%)";
const DASHES = [5, 4];

export class Pen {
  constructor(context, view) {
    this.context = context;
    this.view = view;
  }

  line(points, colour, { width = 2, isDashed = false, isClosed = false, opacity = 1, fill = 0 } = {}) {
    const path = new Path2D();
    for (const { x, y } of points.map((point) => this.view.toScreen(point))) path.lineTo(x, y);
    if (isClosed) path.closePath();
    if (fill) {
      this.context.globalAlpha = fill;
      this.context.fillStyle = colour;
      this.context.fill(path);
    }
    this.context.globalAlpha = opacity;
    this.#stroke(path, colour, width, isDashed ? DASHES : []);
    this.context.globalAlpha = 1;
  }

  dot(point, colour, radius = 4.5) {
    const path = this.#circle(point, radius);
    this.context.fillStyle = colour;
    this.context.fill(path);
    this.context.strokeStyle = EDGE;
    this.context.lineWidth = 1.5;
    this.context.stroke(path);
  }

  ring(point, colour, radius = 6, isDashed = false) {
    this.#stroke(this.#circle(point, radius), colour, 2, isDashed ? [3, 2.5] : []);
  }

  cross(point, colour) {
    const { x, y } = this.view.toScreen(point);
    this.#stroke(new Path2D(`M${x - 14} ${y}h10m8 0h10M${x} ${y - 14}v10m0 8v10`), colour, 1.5, []);
  }

  text(point, words, colour) {
    const { x, y } = this.view.toScreen(point);
    const context = this.context;
    context.font = "600 12px system-ui, sans-serif";
    context.fillStyle = "rgb(0 0 0 / 72%)";
    context.beginPath();
    context.roundRect(x + 8, y - 26, context.measureText(words).width + 10, 18, 4);
    context.fill();
    context.fillStyle = colour;
    context.fillText(words, x + 13, y - 13);
  }

  #circle(point, radius) {
    const { x, y } = this.view.toScreen(point);
    const path = new Path2D();
    path.arc(x, y, radius, 0, 2 * Math.PI);
    return path;
  }

  #stroke(path, colour, width, dashes) {
    const context = this.context;
    context.lineJoin = "round";
    context.setLineDash(dashes);
    context.strokeStyle = EDGE;
    context.lineWidth = width + 1.5;
    context.stroke(path);
    context.strokeStyle = colour;
    context.lineWidth = width;
    context.stroke(path);
    context.setLineDash([]);
  }
}
