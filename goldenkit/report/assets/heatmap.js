// The heat map of a picture, and its slice picker. `Picture` and `Plane` in results.py describe the data.

const AXIS_HEIGHT = 18, LARGEST_CELL = 30, TALLEST_MAP = 340; // pixels
const THUMBNAIL = { width: 52, height: 30, smallestFault: 4 }; // pixels
// By what an output is set against: its golden, or the first tree's output. A golden is set against the old one.
const WORDS = {
  golden: { wrong: "wrong", right: "right", output: "output", golden: "golden", error: "error" },
  drift: { wrong: "changed", right: "unchanged", output: "now", golden: "before", error: "change" },
  old: { wrong: "beyond the rule", right: "within it", output: "new", golden: "old", error: "move" },
};
const LEGEND = { special: "NaN or Inf", right: "within tolerance", equal: "equal", ignored: "not compared" };

function parseCell(text) {
  if (!text) return { kind: "ignored", wrong: 0 };
  const [wrong, compared, position, errorText, output, golden] = text.split(" ");
  const error = Number(errorText), finite = Number.isFinite(error);
  const kind = +wrong ? (finite ? "wrong" : "special") : error !== 0 ? "right" : "equal";
  return { kind, wrong: +wrong, compared: +compared, position: +position, error, errorText, output, golden };
}

/** Indices and labels. A slice spans the last two axes that are longer than 1. */
class Geometry {
  constructor(picture, axes) {
    this.shape = picture.shape;
    // A record's field may have more axes than have names.
    this.names = axes.length ? this.shape.map((_, axis) => axes[axis] ?? `axis ${axis}`) : null;
    this.longAxes = [...this.shape.keys()].filter((axis) => this.shape[axis] > 1);
    [this.height, this.width] = picture.slice_shape;
    [this.down, this.across] = picture.cell_shape;
    this.rows = Math.ceil(this.height / this.down);
    this.columns = Math.ceil(this.width / this.across);
    this.size = this.shape.reduce((product, length) => product * length, 1);
    this.wrapped = this.longAxes.length < 2;
    this.slices = this.wrapped ? 1 : this.size / (this.height * this.width);
  }

  unravel(position) {
    const index = [];
    for (const length of [...this.shape].reverse()) {
      index.unshift(position % length);
      position = Math.floor(position / length);
    }
    return index;
  }

  /** The box between two flat positions, as a NumPy index. */
  spanText(first, last = first) {
    const ends = this.unravel(last);
    const axes = this.unravel(first).map((start, axis) => {
      if (start === ends[axis]) return start;
      return start === 0 && ends[axis] === this.shape[axis] - 1 ? ":" : `${start}:${ends[axis] + 1}`;
    });
    return `[${axes.join(", ")}]`;
  }

  /** `slice` is null for all of them. */
  boxText(slice, top, left, bottom, right) {
    const at = (index, row, column) => Math.min((index * this.height + row) * this.width + column, this.size - 1);
    const last = at(slice ?? this.slices - 1, Math.min(bottom, this.height) - 1, Math.min(right, this.width) - 1);
    return this.spanText(at(slice ?? 0, top, left), last);
  }

  namedText(position, axes = this.longAxes) {
    const index = this.unravel(position);
    return axes.map((axis) => `${this.names[axis]} ${index[axis]}`).join(", ");
  }

  sliceText(slice) {
    if (slice === null) return "all slices";
    if (this.names) return this.namedText(slice * this.height * this.width, this.longAxes.slice(0, -2));
    return this.boxText(slice, 0, 0, this.height, this.width);
  }

  directionsText() {
    const [down, across] = this.longAxes.slice(-2).map((axis) => this.names?.[axis]);
    return across && `${down} down, ${across} across`;
  }

  cellText(slice, row, column) {
    return this.boxText(slice, row * this.down, column * this.across, (row + 1) * this.down, (column + 1) * this.across);
  }

  rowText(row) {
    return String(row * (this.wrapped ? this.width : this.down));
  }

  scaleText() {
    if (this.down * this.across === 1) return this.wrapped && this.rows > 1 ? `${this.width} elements a row` : "";
    return `a cell is ${this.wrapped ? countText(this.across) : `${this.down}×${this.across}`} elements`;
  }
}

/** The theme's colours as [r, g, b], since a canvas cannot read CSS variables. */
function palette() {
  const probe = document.body.appendChild(make("i")), colours = {};
  for (const name of ["equal", "right-low", "right-high", "wrong-low", "wrong-high", "special", "soft", "line"]) {
    probe.style.color = `var(--${name})`;
    colours[name] = getComputedStyle(probe).color.match(/[\d.]+/g).slice(0, 3).map(Number);
  }
  probe.remove();
  return colours;
}

const rgb = (colour) => `rgb(${colour.join(" ")})`;

function captionText(picture, geometry, words) {
  const { slices } = geometry, shown = picture.planes.length - 1;
  const remarks = [
    geometry.directionsText(),
    geometry.scaleText(),
    slices > 1 && picture.wrong_slices && `${words.error}s in ${countText(picture.wrong_slices)} of ${countText(slices)} slices`,
    slices > 1 && shown < slices && `worst ${shown} shown`,
  ];
  return remarks.filter(Boolean).join("; ");
}

class HeatMap {
  constructor(picture, axes, words) {
    this.geometry = new Geometry(picture, axes);
    this.words = words;
    this.kinds = { wrong: words.wrong, ...LEGEND };
    this.planes = picture.planes.map(({ index, rows }) => {
      const cells = rows.flatMap((row) => row.split(";").map(parseCell));
      return { index, cells, wrong: sum(cells.map((cell) => cell.wrong)) };
    });
    // The sort is stable, so the map of all slices stays first.
    this.planes.sort((one, other) => other.wrong - one.wrong);
    this.plane = this.planes[0];
    this.ranges = { wrong: this.errorRange("wrong", picture.least_wrong), right: this.errorRange("right", picture.least_right) };
    // A cell shows only its worst element. Reports of earlier releases do not say how small the other errors are.
    const { slices, down, across } = this.geometry;
    this.knowsLeast = slices * down * across === 1 || Boolean(picture.least_wrong || picture.least_right);
    this.byShare = false;
    this.canvas = Object.assign(make("canvas"), { tabIndex: 0, role: "img" });
    this.canvas.ariaLabel = "Heat map of errors. The arrow keys move between cells.";
    this.cursor = Object.assign(make("div.cursor"), { hidden: true });
    this.plot = make("div.plot", this.canvas, this.cursor);
    this.legend = make("div.legend");
    this.element = make("figure.heatmap", this.caption(picture), this.picker(), this.plot, this.legend);
    this.listen();
  }

  /** Over all slices, so that a colour means the same in each. */
  errorRange(kind, least) {
    let low = least ?? Infinity, high = 0;
    for (const cell of this.planes.flatMap((plane) => plane.cells)) {
      if (cell.kind !== kind || !(cell.error > 0 && cell.error < Infinity)) continue;
      [low, high] = [Math.min(low, cell.error), Math.max(high, cell.error)];
    }
    return [low, high];
  }

  caption(picture) {
    const { geometry, words } = this, { slices, down, across } = geometry;
    const colouring = make("select", make("option", `Largest ${words.error}`), make("option", `Share ${words.wrong}`));
    colouring.ariaLabel = "Colour by";
    colouring.onchange = () => {
      this.byShare = colouring.selectedIndex === 1;
      this.draw();
    };
    const offered = picture.wrong_slices && (slices > 1 || down * across > 1);
    return make("figcaption", make("b", "Where"), make("span.soft", captionText(picture, geometry, words)), offered && colouring);
  }

  picker() {
    this.choices = this.planes.length < 2 ? [] : this.planes.map((plane) => {
      const thumbnail = Object.assign(make("canvas"), { width: THUMBNAIL.width, height: THUMBNAIL.height });
      const choose = () => {
        this.plane = plane;
        this.draw();
      };
      const count = make("span.soft", `${countText(plane.wrong)} ${this.words.wrong}`);
      return button("button", choose, thumbnail, make("span", this.geometry.sliceText(plane.index)), count);
    });
    return this.choices.length && Object.assign(make("div.slices", this.choices), { role: "group", ariaLabel: "Slice" });
  }

  colour(cell, colours) {
    let kind = cell.kind, share = 1;
    if (this.byShare) [kind, share] = [cell.wrong ? "wrong" : "equal", cell.wrong / cell.compared];
    if (!this.ranges[kind]) return rgb(colours[kind]);
    const [low, high] = this.ranges[kind].map(Math.log);
    if (!this.byShare && high > low) share = Math.min(1, Math.max(0, (Math.log(cell.error) - low) / (high - low)));
    return rgb(colours[`${kind}-low`].map((from, i) => Math.round(from + (colours[`${kind}-high`][i] - from) * share)));
  }

  paint(context, colours, width, height, gap) {
    const columns = this.geometry.columns;
    this.plane.cells.forEach((cell, place) => {
      if (cell.kind === "ignored") return;
      context.fillStyle = this.colour(cell, colours);
      context.fillRect((place % columns) * width, Math.floor(place / columns) * height, width - gap, height - gap);
    });
  }

  /** Several cells may share a pixel. So the worst are painted last, and a wrong one large enough to be seen. */
  paintThumbnail(context, plane, colours) {
    const { rows, columns } = this.geometry, { width, height, smallestFault } = THUMBNAIL;
    const stretch = (index, count, room, least) => {
      const size = Math.max(least, Math.ceil(room / count));
      return [Math.min(Math.floor((index * room) / count), room - size), size];
    };
    context.clearRect(0, 0, width, height);
    for (const kind of ["equal", "right", "wrong", "special"]) {
      plane.cells.forEach((cell, place) => {
        if (cell.kind !== kind) return;
        const least = cell.wrong ? smallestFault : 1;
        const [x, across] = stretch(place % columns, columns, width, least);
        const [y, down] = stretch(Math.floor(place / columns), rows, height, least);
        context.fillStyle = this.colour(cell, colours);
        context.fillRect(x, y, across, down);
      });
    }
  }

  draw() {
    const { rows, columns } = this.geometry, colours = palette();
    this.left = 10 + 7 * this.geometry.rowText(rows - 1).length;
    this.cellWidth = Math.max(2, Math.min(LARGEST_CELL, Math.floor((this.plot.clientWidth - this.left) / columns)));
    this.cellHeight = Math.min(Math.max(this.cellWidth, rows < 8 ? 18 : 5), Math.floor(TALLEST_MAP / rows));
    const width = columns * this.cellWidth, height = rows * this.cellHeight;
    const outer = [Math.max(this.left + width, 60), AXIS_HEIGHT + height + 6];
    [this.canvas.width, this.canvas.height] = outer.map((length) => Math.round(length * devicePixelRatio));
    [this.canvas.style.width, this.canvas.style.height] = outer.map((length) => `${length}px`);
    const context = this.canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate(this.left, AXIS_HEIGHT);
    const gap = Math.min(this.cellWidth, this.cellHeight) >= 6 ? 1 : 0;
    this.paint(context, colours, this.cellWidth, this.cellHeight, gap);
    context.strokeStyle = rgb(colours.line);
    context.strokeRect(-0.5, -0.5, width + 1 - gap, height + 1 - gap);
    this.drawAxes(context, colours);
    this.choices.forEach((choice, place) => {
      choice.ariaPressed = this.planes[place] === this.plane;
      this.paintThumbnail(choice.firstChild.getContext("2d"), this.planes[place], colours);
    });
    this.drawLegend();
  }

  drawAxes(context, colours) {
    const { rows, columns, across } = this.geometry;
    const every = (room, size) => 2 ** Math.max(0, Math.ceil(Math.log2(room / size)));
    Object.assign(context, { fillStyle: rgb(colours.soft), font: `11px ${getComputedStyle(this.plot).fontFamily}` });
    const room = 14 + 7 * String(columns * across).length;
    for (let column = 0; column < columns; column += every(room, this.cellWidth)) {
      const fits = !column || (columns - column) * this.cellWidth >= room - 14;
      if (fits) context.fillText(column * across, column * this.cellWidth, -6);
    }
    Object.assign(context, { textAlign: "right", textBaseline: "middle" });
    for (let row = 0; row < rows; row += every(20, this.cellHeight)) {
      context.fillText(this.geometry.rowText(row), -6, (row + 0.5) * this.cellHeight);
    }
  }

  drawLegend() {
    const { rows, columns, wrapped, size, across } = this.geometry;
    const cells = this.plane.cells.slice(0, wrapped ? Math.ceil(size / across) : rows * columns);
    const present = new Set(cells.map((cell) => cell.kind));
    const range = (kind) => {
      const [low, high] = this.ranges[kind] ?? [];
      if (!high) return "";
      return `, off by ${this.knowsLeast ? [...new Set([low, high].map(sizeText))].join(" to ") : `up to ${sizeText(high)}`}`;
    };
    const entries = this.byShare
      ? [["wrong", `a few to all ${this.words.wrong}`], ["equal", `none ${this.words.wrong}`]]
      : Object.entries(this.kinds).filter(([kind]) => present.has(kind)).map(([kind, text]) => [kind, text + range(kind)]);
    this.legend.replaceChildren(...entries.map(([kind, text]) => make("span", make(`i.${kind}`), text)));
  }

  listen() {
    const pointAt = ({ offsetX, offsetY }) =>
      this.point(Math.floor((offsetY - AXIS_HEIGHT) / this.cellHeight), Math.floor((offsetX - this.left) / this.cellWidth));
    this.canvas.onblur = () => this.point(-1, -1);
    onPointing(this.canvas, pointAt, this.canvas.onblur);
    this.canvas.onkeydown = (event) => {
      const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
      if (!step) return;
      event.preventDefault();
      const { rows, columns } = this.geometry, within = (index, count) => Math.max(0, Math.min(count - 1, index));
      const firstWrong = Math.max(0, this.plane.cells.findIndex((cell) => cell.wrong));
      if (this.cursor.hidden) this.point(Math.floor(firstWrong / columns), firstWrong % columns);
      else this.point(within(this.row + step[0], rows), within(this.column + step[1], columns));
    };
  }

  point(row, column) {
    const { rows, columns, wrapped, size, across } = this.geometry, place = row * columns + column;
    const outside = row < 0 || row >= rows || column < 0 || column >= columns || (wrapped && place * across >= size);
    this.cursor.hidden = outside;
    if (outside) return hideTip(this.canvas);
    Object.assign(this, { row, column });
    Object.assign(this.cursor.style, {
      left: `${this.left + column * this.cellWidth}px`,
      top: `${AXIS_HEIGHT + row * this.cellHeight}px`,
      width: `${this.cellWidth}px`,
      height: `${this.cellHeight}px`,
    });
    const { right, bottom } = this.cursor.getBoundingClientRect();
    showTip(this.canvas, right - 6, bottom - 6, ...this.describe(this.plane.cells[place], this.geometry.cellText(this.plane.index, row, column)));
  }

  describe(cell, span) {
    if (cell.kind === "ignored") return [`${span} not compared`, []];
    const { geometry, words } = this, index = geometry.spanText(cell.position);
    const named = geometry.names && geometry.longAxes.length ? [["at", geometry.namedText(cell.position)]] : [];
    const values = [...named, [words.output, cell.output], [words.golden, cell.golden], [words.error, cell.errorText]];
    if (index === span) return [`${span} ${this.kinds[cell.wrong ? "wrong" : cell.kind]}`, values];
    const counts = `${countText(cell.wrong)} of ${countText(cell.compared)} ${words.wrong}`;
    return [`${span} ${counts}`, [[cell.kind === "equal" ? "first" : "worst", index], ...values]];
  }
}
