// A shape has a `box`, as [x0, y0, x1, y1], or an `outline` of [x, y] corners, in the image's pixels.

export const cornersOfBox = ([x0, y0, x1, y1]) => [
  [x0, y0],
  [x1, y0],
  [x1, y1],
  [x0, y1],
];
export const centreOf = ([x0, y0, x1, y1]) => [(x0 + x1) / 2, (y0 + y1) / 2];
export const cornersOf = ({ box, outline }) => outline ?? cornersOfBox(box);

export function boxAround(points) {
  const [across, down] = [0, 1].map((axis) => points.map((point) => point[axis]));
  return [Math.min(...across), Math.min(...down), Math.max(...across), Math.max(...down)];
}

export function areaOf(corners) {
  const twice = corners.reduce((sum, [x, y], index) => {
    const [nextX, nextY] = corners[(index + 1) % corners.length];
    return sum + x * nextY - nextX * y;
  }, 0);
  return Math.abs(twice) / 2;
}

// A traced loop is an outline, and a straight drag is the box that it spans. One with a side under `least` is a slip.
export function shapeOfStroke(points, least) {
  const spanned = boxAround([points[0], points.at(-1)]);
  const isLoop = areaOf(points) > Math.max(areaOf(cornersOfBox(spanned)), least ** 2) / 4;
  const [x0, y0, x1, y1] = isLoop ? boxAround(points) : spanned;
  if (Math.min(x1 - x0, y1 - y0) < least) return null;
  return isLoop ? { outline: points } : { box: spanned };
}

export function pathOf(points, isClosed = true) {
  const path = new Path2D();
  points.forEach(([x, y]) => path.lineTo(x, y));
  if (isClosed) path.closePath();
  return path;
}

export function asMask(shape, { width, height }) {
  const mask = new OffscreenCanvas(width, height);
  const pen = mask.getContext("2d");
  pen.fillRect(0, 0, width, height);
  pen.fillStyle = "white";
  pen.fill(pathOf(cornersOf(shape)));
  return mask.convertToBlob();
}
