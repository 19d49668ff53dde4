// The mode in which a scale bar, zones and an outline are drawn. Each change is saved in the arena file at once.

import { call } from "../common/api.js";
import { button, byId, cycled, element, refill } from "../common/dom.js";
import { attempt, choice, commandBox, field, openDialog } from "../common/messages.js";
import { distance, nearest } from "../common/viewport.js";
import { asPair, asPoint, circleThrough, handlesOf, outlineOf, polygonThrough } from "./shapes.js";

const FIGURES = {
  scale: { title: "Scale bar", key: "B", prompt: "Click both ends of something whose length you know." },
  polygon: {
    title: "Zone with corners",
    key: "P",
    prompt: "Click each corner, then press Enter. Two make a rectangle.",
  },
  circle: { title: "Round zone", key: "C", prompt: "Click the centre, and then the edge." },
};

const quoted = (word) => (/^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

export class ArenaDrawing {
  title = "Scale and zones";
  tool = this;
  /** The key in FIGURES of what is being drawn, and its points so far. */
  #figure = null;
  #points = [];
  /** The arena while one of its handles is dragged. */
  #dragged = null;
  #earlier = [];

  constructor(page) {
    this.page = page;
  }

  get prompt() {
    return FIGURES[this.#figure]?.prompt ?? "Add a scale bar or a zone, or drag a corner.";
  }

  async start() {
    this.recording = this.page.player.recording;
    this.arena = await call("arena", { recording: this.recording });
    this.#earlier = [];
    this.#figure = null;
  }

  commands() {
    const group = "Scale and zones";
    const when = () => this.page.mode === this;
    const begin = ([figure, { key, title }]) => ({ keys: [key], text: title, run: () => this.#begin(figure) });
    const back = () => (this.#figure ? this.#begin(null) : this.page.leave());
    const own = [
      ...Object.entries(FIGURES).map(begin),
      { keys: ["Enter"], text: "Finish the zone", hint: "finish the zone", run: () => this.#finish() },
      { keys: ["Ctrl+Z"], text: "Undo", hint: "undo", run: () => this.#undo() },
      { keys: ["Escape"], text: "Go back", hint: "back", run: back },
    ];
    return [...own.map((command) => ({ group, when, ...command })), ...this.page.stage.crosshairCommands(group, when)];
  }

  click(point, reach) {
    if (!this.#figure) return;
    const isClosed = this.#points.length > 2 && distance(point, this.#points[0]) < reach;
    if (!isClosed) this.#points.push(point);
    if (isClosed || (this.#figure !== "polygon" && this.#points.length === 2)) this.#finish();
  }

  grab(start, reach) {
    const handles = this.#items(this.arena.table).flatMap(({ shape, withShape }) =>
      handlesOf(shape).map((handle) => ({ ...handle, withShape })),
    );
    const handle = !this.#figure && nearest(handles, start, reach);
    if (!handle) return null;
    return async (point, isFinal) => {
      this.#dragged = handle.withShape(handle.moved(point));
      if (!isFinal) return;
      await attempt(() => this.#change(this.#dragged));
      this.#dragged = null;
      this.page.render();
    };
  }

  draw(pen) {
    for (const { name, shape, colour, isLine } of this.#items(this.#dragged ?? this.arena.table)) {
      const outline = outlineOf(shape);
      pen.line(outline, colour, { isClosed: !isLine, fill: colour === "#fff" ? 0 : 0.15 });
      for (const handle of handlesOf(shape)) pen.dot(handle, colour, 4);
      pen.text(outline[0], name, colour);
    }
    const points = [...this.#points, this.page.stage.pointer].filter(Boolean);
    if (!this.#figure || points.length < 2) return;
    const isRound = this.#figure === "circle";
    pen.line(isRound ? outlineOf(circleThrough(...points)) : points, "#fff", { isDashed: true, isClosed: true });
    for (const point of this.#points) pen.dot(point, "#fff", 4);
  }

  render() {
    const { table, file, own_sources: own, version } = this.arena;
    const row = ({ name, colour, withShape }) => {
      const remove = button("Remove", () => attempt(() => this.#change(withShape(undefined))), {
        "aria-label": `Remove ${name}`,
      });
      const swatch = element("i", { className: "swatch placed", colour });
      return element("div", { className: "row inline" }, swatch, element("span", { className: "name" }, name), remove);
    };
    const items = this.#items(table);
    const scale = table.pixels_per_cm
      ? `The scale is ${table.pixels_per_cm} pixels a centimetre.`
      : "With no scale bar, distances are measured in pixels.";
    refill(byId("mode-list"), table, () => [
      items.map(row),
      !table.scale_bar && element("p", { className: "quiet" }, scale),
    ]);
    const begin = ([figure, { title, key }]) =>
      button(title, () => this.#begin(figure), { key, "aria-pressed": figure === this.#figure });
    const isOwn = table.sources === own;
    const others =
      table.sources === "*" ? "every recording that has none of its own" : [table.sources].flat().join(", ");
    const command = ["chainsdask", "measure", this.page.state.run, "--arena", file, "--out", "measures"].map(quoted);
    refill(byId("mode-actions"), [this.#figure, table.sources, file, version], () => [
      Object.entries(FIGURES).map(begin),
      element("p", { className: "quiet" }, `This arena is for ${isOwn ? "this recording alone" : others}.`),
      !isOwn && button("Give this recording its own", () => attempt(() => this.#separate())),
      items.length > 0 && commandBox(command.join(" ")),
      button("Done", () => this.page.leave(), { className: "primary", key: "Esc" }),
    ]);
  }

  /** Each thing that is drawn, with the arena that results from giving it another shape, or none. */
  #items(table) {
    const { scale_bar: bar, outline, zones = {} } = table;
    const zone = ([name, shape], position) => ({
      name,
      shape,
      colour: cycled(this.page.state.palette.parts, position + 1),
      withShape: (other) => ({ ...table, zones: { ...zones, [name]: other } }),
    });
    const withEnds = (ends) => ({ ...table, scale_bar: ends && { ...bar, ends } });
    return [
      bar && { name: `${bar.cm} cm`, shape: bar.ends, colour: "#fff", isLine: true, withShape: withEnds },
      outline && {
        name: "outline",
        shape: outline,
        colour: "#fff",
        withShape: (other) => ({ ...table, outline: other }),
      },
      ...Object.entries(zones).map(zone),
    ].filter(Boolean);
  }

  #begin(figure) {
    this.#figure = figure;
    this.#points = [];
    this.page.render();
  }

  #finish() {
    if (!this.#figure || this.#points.length < 2) return;
    const dialog = this.#figure === "scale" ? this.#askLength() : this.#askName();
    // Only a polygon can be added to.
    dialog.addEventListener("close", () => this.#figure !== "polygon" && this.#begin(null));
  }

  #askLength() {
    const ends = this.#points.map(asPair);
    const length = element("input", { type: "number", min: 0, step: "any", required: true });
    return openDialog({
      title: "How long is it?",
      body: field("Length in centimetres", length, `It is ${Math.round(distance(...ends.map(asPoint)))} pixels long.`),
      action: "Save",
      submit: () =>
        this.#change({ ...this.arena.table, pixels_per_cm: undefined, scale_bar: { ends, cm: length.valueAsNumber } }),
    });
  }

  #askName() {
    const shape = this.#figure === "circle" ? circleThrough(...this.#points) : polygonThrough(this.#points);
    const name = element("input", { placeholder: "centre", spellcheck: false });
    const use = choice([
      ["zone", "A zone, to measure time in"],
      ["outline", "The outline of the whole arena"],
    ]);
    use.onchange = () => name.toggleAttribute("disabled", use.value === "outline");
    const submit = async () => {
      const { table } = this.arena;
      const key = name.value.trim();
      if (use.value === "zone" && !key) throw new Error("give the zone a name");
      if (use.value === "zone" && Object.hasOwn(table.zones ?? {}, key)) throw new Error("another zone has that name");
      await this.#change(
        use.value === "zone" ? { ...table, zones: { ...table.zones, [key]: shape } } : { ...table, outline: shape },
      );
      this.#begin(null);
    };
    return openDialog({
      title: "What is it?",
      body: [field("Name", name), field("It is", use)],
      action: "Save",
      submit,
    });
  }

  #undo() {
    if (this.#figure) this.#points.pop();
    else if (this.#earlier.length) attempt(() => this.#save(this.#earlier.pop()));
    this.page.render();
  }

  async #separate() {
    await this.#save({ ...this.arena.table, sources: this.arena.own_sources });
    this.#earlier = [];
  }

  async #change(table) {
    const before = this.arena.table;
    await this.#save(table);
    this.#earlier.push(before);
  }

  async #save(table) {
    const { recording } = this;
    try {
      this.arena = await this.page.saving(call("save_arena", { recording, table, version: this.arena.version }));
    } catch (error) {
      this.arena = await call("arena", { recording }).catch(() => this.arena);
      throw new Error(`Not saved: ${error.message}`);
    } finally {
      this.page.render();
    }
  }
}
