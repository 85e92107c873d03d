// The drone's track and the sightings, in metres east and north, with north up.

class Plot {
  constructor(section, data, decisions, onPick) {
    this.canvas = section.querySelector("canvas");
    this.paths = data.paths;
    this.placed = data.sightings.filter((sighting) => sighting.position.point);
    this.decisions = decisions;
    this.points = [...data.paths.flat(), ...this.placed.map((sighting) => sighting.position.point)];
    this.current = null;
    this.view = null; // the centre and the pixels to a metre, once the reviewer has moved it
    section.classList.toggle("blank", !this.points.length);
    for (const button of section.querySelectorAll("[data-zoom]")) {
      button.onclick = () => this.zoom(Number(button.dataset.zoom), this.current?.position.point);
    }
    section.querySelector("#near").onclick = () => this.closeIn();
    section.querySelector("#fit").onclick = () => this.moveTo(null);
    this.listenToPointer(onPick);
    new ResizeObserver(([{ contentRect }]) => {
      ({ width: this.width, height: this.height } = contentRect);
      this.draw();
    }).observe(this.canvas);
  }

  listenToPointer(onPick) {
    let travel = 0;
    this.canvas.onpointerdown = () => (travel = 0);
    this.canvas.onpointermove = ({ buttons, movementX, movementY }) => {
      if (!buttons || !this.points.length) return;
      travel += Math.hypot(movementX, movementY);
      const { east, north, scale } = this.shown;
      this.moveTo({ east: east - movementX / scale, north: north + movementY / scale, scale });
    };
    this.canvas.onclick = ({ offsetX, offsetY }) => {
      const distance = (sighting) => {
        const [x, y] = this.toPixels(sighting.position.point);
        return Math.hypot(x - offsetX, y - offsetY);
      };
      const [nearest] = this.placed.filter((one) => distance(one) < 14).sort((a, b) => distance(a) - distance(b));
      if (nearest && travel < 4) onPick(nearest);
    };
    this.canvas.onwheel = (event) => {
      event.preventDefault();
      if (this.points.length) this.zoom(event.deltaY < 0 ? 1.2 : 1 / 1.2, this.toMetres(event.offsetX, event.offsetY));
    };
  }

  select(sighting) {
    this.current = sighting;
    const { point } = sighting.position;
    if (point && this.view) {
      const [x, y] = this.toPixels(point);
      const isInside = x > 0 && y > 0 && x < this.width && y < this.height;
      if (!isInside) this.view = { ...this.view, east: point[0], north: point[1] };
    }
    this.draw();
  }

  moveTo(view) {
    this.view = view;
    this.draw();
  }

  closeIn() {
    const { point, radius } = this.current?.position ?? {};
    if (point) this.moveTo({ east: point[0], north: point[1], scale: this.height / Math.max(8 * radius, 80) });
  }

  // `fixed` keeps its place on the screen.
  zoom(factor, fixed) {
    const { east, north, scale } = this.shown;
    const [x, y] = fixed ?? [east, north];
    if (scale * factor > 100 || scale * factor < 1e-5) return;
    this.moveTo({ east: x + (east - x) / factor, north: y + (north - y) / factor, scale: scale * factor });
  }

  wholeView() {
    const [[west, east], [south, north]] = [0, 1].map((axis) =>
      this.points.reduce(
        ([least, most], point) => [Math.min(least, point[axis]), Math.max(most, point[axis])],
        [Infinity, -Infinity],
      ),
    );
    const scaleFor = (pixels, metres) => Math.max(pixels - 60, 20) / Math.max(metres, 40);
    const scale = Math.min(scaleFor(this.width, east - west), scaleFor(this.height, north - south));
    return { east: (west + east) / 2, north: (south + north) / 2, scale };
  }

  toPixels([x, y]) {
    const { east, north, scale } = this.shown;
    return [this.width / 2 + (x - east) * scale, this.height / 2 - (y - north) * scale];
  }

  toMetres(x, y) {
    const { east, north, scale } = this.shown;
    return [east + (x - this.width / 2) / scale, north - (y - this.height / 2) / scale];
  }

  draw() {
    const { canvas, width, height } = this;
    if (!width) return;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    const style = getComputedStyle(canvas);
    const colour = (name) => style.getPropertyValue(`--${name}`);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `12px ${style.fontFamily}`;
    if (!this.points.length) {
      Object.assign(pen, { fillStyle: colour("muted"), textAlign: "center" });
      pen.fillText("The footage has no positions to plot.", width / 2, height / 2);
      return;
    }
    this.shown = this.view ?? this.wholeView();
    this.drawPaths(pen, colour("track"));
    const size = Math.min(3, Math.max(1, height / Math.sqrt(this.placed.length) / 8)); // a crowd must not hide the track
    for (const decision of ["rejected", "other", "undecided", "confirmed"]) {
      pen.fillStyle = pen.strokeStyle = colour(decision);
      for (const sighting of this.placed.filter((one) => this.decisions.of(one) === decision)) {
        this.drawMarker(pen, sighting, decision === "confirmed" ? 5 : size);
      }
    }
    pen.fillStyle = pen.strokeStyle = colour("accent");
    if (this.current?.position.point) this.drawCurrent(pen, colour("panel"));
    Object.assign(pen, { fillStyle: colour("ink"), strokeStyle: colour("ink"), lineWidth: 1.5 });
    this.drawScale(pen, width, height);
    pen.fillText("↑ N", 10, 20);
  }

  drawPaths(pen, colour) {
    Object.assign(pen, { strokeStyle: colour, lineWidth: 1.5, lineJoin: "round" });
    for (const path of this.paths) {
      pen.beginPath();
      for (const point of path) pen.lineTo(...this.toPixels(point));
      pen.stroke();
    }
  }

  drawMarker(pen, { position }, size) {
    const [x, y] = this.toPixels(position.point);
    pen.beginPath();
    if (position.kind === "object") {
      pen.arc(x, y, size, 0, 2 * Math.PI);
      pen.fill();
    } else {
      for (const [right, down] of [[0, -1.5], [1.3, 1], [-1.3, 1]]) pen.lineTo(x + right * size, y + down * size);
      pen.closePath();
      pen.stroke();
    }
  }

  drawCurrent(pen, background) {
    const { position, number } = this.current;
    const [x, y] = this.toPixels(position.point);
    if (position.kind === "object") {
      pen.beginPath();
      pen.arc(x, y, position.radius * this.shown.scale, 0, 2 * Math.PI);
      pen.stroke();
      pen.globalAlpha = 0.15;
      pen.fill();
      pen.globalAlpha = 1;
    }
    pen.lineWidth = 2.5;
    this.drawMarker(pen, this.current, 6);
    const label = [position.kind === "object" ? `#${number}` : `drone, for #${number}`, x + 10, y - 8];
    Object.assign(pen, { strokeStyle: background, lineWidth: 4 });
    pen.strokeText(...label);
    pen.fillText(...label);
  }

  drawScale(pen, width, height) {
    const most = width / 3 / this.shown.scale;
    const power = 10 ** Math.floor(Math.log10(most));
    const metres = [5, 2, 1].map((digit) => digit * power).find((length) => length <= most);
    const [left, right, base] = [10, 10 + metres * this.shown.scale, height - 10];
    pen.stroke(new Path2D(`M${left},${base - 5}V${base}H${right}v-5`));
    pen.fillText(metres < 1000 ? `${metres} m` : `${metres / 1000} km`, left + 4, base - 6);
  }
}
