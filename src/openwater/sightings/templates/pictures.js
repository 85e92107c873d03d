// Pictures and their marks, as SVG whose coordinates are the original frame's pixels.

// The picture's address, as soon as the browser has read that far. It is null if the page had no room for it.
async function pictureAddress(name) {
  while (!document.getElementById(name) && document.readyState === "loading") {
    await new Promise((resolve) => setTimeout(resolve, 30));
  }
  const holder = document.getElementById(name);
  return holder && `data:image/jpeg;base64,${holder.value}`;
}

function shape(tag, attributes = {}) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

const extent = ([left, top, right, bottom]) => ({ x: left, y: top, width: right - left, height: bottom - top });
const grown = ([left, top, right, bottom], by) => [left - by, top - by, right + by, bottom + by];
const longSide = ([left, top, right, bottom]) => Math.max(right - left, bottom - top);

// The part of the close-up that the object fills, with a little water around it.
function tightView({ box, pictures: { region } }) {
  const side = Math.max(56, 1.8 * longSide(box));
  const [[left, right], [top, bottom]] = [0, 1].map((axis) => {
    const length = Math.min(side, region[axis + 2] - region[axis]);
    const centred = (box[axis] + box[axis + 2] - length) / 2;
    const start = Math.max(region[axis], Math.min(centred, region[axis + 2] - length));
    return [start, start + length];
  });
  return [left, top, right, bottom];
}

// Shows `view` of a picture that covers `region`. Resolves to whether the page holds that picture.
async function showPicture(svg, name, region, view, marks = []) {
  const image = shape("image", { ...extent(region), preserveAspectRatio: "none" });
  // The inner SVG cuts off whatever lies outside the view.
  const inner = shape("svg", { ...extent(view), viewBox: Object.values(extent(view)).join(" ") });
  inner.append(image, ...marks);
  svg.setAttribute("viewBox", inner.getAttribute("viewBox"));
  svg.replaceChildren(inner);
  const address = await pictureAddress(name);
  if (address) image.setAttribute("href", address);
  return Boolean(address);
}

// Marks stand clear of a box, since a swimmer may be only a few pixels wide.
function corners(box, view) {
  const unit = longSide(view) / 40;
  const [left, top, right, bottom] = grown(box, unit);
  const arm = Math.max(unit, longSide(box) / 6);
  const d =
    `M${left},${top + arm}V${top}h${arm}M${right - arm},${top}H${right}v${arm}` +
    `M${right},${bottom - arm}V${bottom}h${-arm}M${left + arm},${bottom}H${left}v${-arm}`;
  return [shape("path", { d, class: "mark halo" }), shape("path", { d, class: "mark own" })];
}

// Only the best ranked that are in view, since a crowd of marks would hide the picture.
function neighbourMarks({ neighbours }, view, withNumbers) {
  const unit = longSide(view) / 100;
  const isInView = ([, box]) => [0, 1].every((axis) => box[axis] < view[axis + 2] && view[axis] < box[axis + 2]);
  return neighbours.filter(isInView).slice(0, withNumbers ? 6 : 30).flatMap(([number, box]) => {
    const outline = extent(grown(box, withNumbers ? unit : unit / 3));
    const label = shape("text", { x: outline.x, y: outline.y - unit, "font-size": 3.4 * unit, class: "mark" });
    label.textContent = `#${number}`;
    return [shape("rect", { ...outline, class: "mark neighbour" }), ...(withNumbers ? [label] : [])];
  });
}

async function showFigure(figure, name, region, view, marks) {
  figure.dataset.picture = name;
  figure.lastElementChild.textContent = "";
  const isHeld = await showPicture(figure.firstElementChild, name, region, view, marks);
  if (!isHeld && figure.dataset.picture === name) {
    figure.lastElementChild.textContent = `This picture is not in the page. Open ${name} in the page's folder.`;
  }
}

function showPictures(sighting, closeUp, frame, isZoomed) {
  const { pictures, box } = sighting;
  if (!pictures) {
    for (const figure of [closeUp, frame]) {
      figure.dataset.picture = "";
      figure.firstElementChild.replaceChildren();
      figure.lastElementChild.textContent = "There is no picture, since the footage could not be read.";
    }
    return;
  }
  const view = isZoomed ? tightView(sighting) : pictures.region;
  const whole = [0, 0, ...pictures.frame_size];
  const marks = (shown, withNumbers) => [...neighbourMarks(sighting, shown, withNumbers), ...corners(box, shown)];
  showFigure(closeUp, pictures.close_up, pictures.region, view, marks(view, true));
  showFigure(frame, pictures.frame, whole, whole, marks(whole, false));
}

function showThumbnail(tile, sighting) {
  if (!sighting.pictures) return;
  const svg = shape("svg", { preserveAspectRatio: "xMidYMid slice" });
  tile.prepend(svg);
  showPicture(svg, sighting.pictures.close_up, sighting.pictures.region, tightView(sighting));
}
