// The canvas: the image, the map, the boxes and outlines, and a region that the reader draws. All coordinates are the image's pixels.

export class Viewer {
  image = null;
  heat = null;
  findings = [];
  outline = [];
  mask = null;
  opacity = 0.6;
  brightness = 1;
  showsOutlines = true;
  isPlain = false;
  canDraw = false;

  constructor(canvas, onRegion) {
    this.canvas = canvas;
    let isDrawing = false;
    canvas.onpointerdown = (event) => {
      if (!this.canDraw || event.button) return;
      canvas.setPointerCapture(event.pointerId);
      isDrawing = true;
      this.earlier = this.outline;
      this.outline = [this.#point(event)];
    };
    canvas.onpointermove = (event) => isDrawing && this.set({ outline: [...this.outline, this.#point(event)] });
    canvas.onpointerup = async () => {
      if (!isDrawing) return;
      isDrawing = false;
      const outline = closed(this.outline);
      this.set(outline ? { outline, mask: null } : { outline: this.earlier });
      if (outline) onRegion(await this.#regionAsPng());
    };
    new ResizeObserver(() => this.set({})).observe(canvas.parentElement);
  }

  set(changes) {
    Object.assign(this, changes);
    const { canvas, image } = this;
    canvas.hidden = !image;
    if (!image) return;
    const room = canvas.parentElement;
    const zoom = Math.min(room.clientWidth / image.width, room.clientHeight / image.height);
    [canvas.width, canvas.height] = [image.width, image.height].map((side) => side * zoom * devicePixelRatio);
    Object.assign(canvas.style, { width: `${image.width * zoom}px`, cursor: this.canDraw ? "crosshair" : "" });
    const pen = canvas.getContext("2d");
    pen.scale(zoom * devicePixelRatio, zoom * devicePixelRatio);
    pen.imageSmoothingQuality = "high";
    pen.filter = `brightness(${this.brightness})`;
    pen.drawImage(image, 0, 0);
    pen.filter = "none";
    if (this.isPlain) return;
    // The map is black where it is empty, which "screen" leaves as the image was.
    pen.globalCompositeOperation = "screen";
    for (const [layer, alpha] of [[this.showsOutlines && this.mask, 0.12], [this.heat, this.opacity]]) {
      pen.globalAlpha = alpha;
      if (layer) pen.drawImage(layer, 0, 0);
    }
    Object.assign(pen, { globalAlpha: 1, globalCompositeOperation: "source-over", lineWidth: 2 / zoom });
    if (!this.showsOutlines) return;
    pen.strokeStyle = "#7fe3a1";
    pen.stroke(path(this.outline));
    this.findings.forEach((found, index) => drawFinding(pen, found, index + 1, zoom, image.width));
  }

  #point(event) {
    const { left, top, width } = this.canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top].map((offset) => (offset * this.image.width) / width);
  }

  #regionAsPng() {
    const mask = new OffscreenCanvas(this.image.width, this.image.height);
    const pen = mask.getContext("2d");
    pen.fillRect(0, 0, mask.width, mask.height);
    pen.fillStyle = "white";
    pen.fill(path(this.outline));
    return mask.convertToBlob();
  }
}

// A traced loop stands as it is, a straight drag means the rectangle that it spans, and a click means nothing.
function closed(points) {
  const [[x0, y0], [x1, y1]] = [points[0], points.at(-1)];
  const twiceTheArea = points.reduce((sum, [x, y], index) => {
    const [nextX, nextY] = points[(index + 1) % points.length];
    return sum + x * nextY - nextX * y;
  }, 0);
  const spanned = Math.abs((x1 - x0) * (y1 - y0));
  if (Math.abs(twiceTheArea) > Math.max(spanned / 2, 32)) return points;
  return spanned > 16 ? [[x0, y0], [x1, y0], [x1, y1], [x0, y1]] : null;
}

function path(points) {
  const made = new Path2D();
  points.forEach(([x, y]) => made.lineTo(x, y));
  made.closePath();
  return made;
}

function around(outline) {
  const [across, down] = [0, 1].map((axis) => outline.map((point) => point[axis]));
  return [Math.min(...across), Math.min(...down), Math.max(...across), Math.max(...down)];
}

// A detection has a box and may have an outline. A region has an outline alone.
function drawFinding(pen, { box, outline, label, score }, number, zoom, imageWidth) {
  const [x0, y0, x1, y1] = box ?? around(outline);
  const caption = box ? ` ${number}  ${label} ${Math.round(100 * score)}% ` : ` ${number} `;
  Object.assign(pen, { font: `600 ${13 / zoom}px system-ui, sans-serif`, strokeStyle: "#5cc8ff", fillStyle: "#5cc8ff" });
  const [width, height] = [pen.measureText(caption).width, 20 / zoom];
  const [left, top] = [Math.min(x0 - 1 / zoom, imageWidth - width), y0 < height ? y1 : y0 - height];
  if (box) pen.strokeRect(x0, y0, x1 - x0, y1 - y0);
  if (outline) pen.stroke(path(outline));
  pen.fillRect(left, top, width, height);
  pen.fillStyle = "#06121b";
  pen.fillText(caption, left, top + 0.73 * height);
}
