// Helpers that create elements and rasterise heat maps. Strings become text nodes, never markup.

// Attributes named `on<event>` become listeners, and those whose value is false are omitted.
function updateElement(element, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  updateElement(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  updateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function formatNumber(value) {
  if (value === null) return "not finite"; // The kernel encodes NaN and infinity as null.
  const rounded = Number(value.toPrecision(3));
  const needsExponent = rounded !== 0 && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e6);
  return (needsExponent ? value.toExponential(1) : String(rounded)).replaceAll("-", "−");
}

// One SVG path per class, centred on the origin.
const MARKER_PATHS = [
  "M-1,0a1,1 0 1,0 2,0a1,1 0 1,0 -2,0",
  "M0,-1.35L1.25,0.9H-1.25Z",
  "M-.9,-.9H.9V.9H-.9Z",
  "M0,-1.3L1.3,0L0,1.3L-1.3,0Z",
  "M0,1.35L1.25,-.9H-1.25Z",
  "M-.4,-1.2h.8v.8h.8v.8h-.8v.8h-.8v-.8h-.8v-.8h.8Z",
  "M-1.1,-1.1L1.1,1.1V-1.1L-1.1,1.1Z",
  "M0,-1.5L.4,-.4L1.5,0L.4,.4L0,1.5L-.4,.4L-1.5,0L-.4,-.4Z",
  "M-1.35,0L.9,1.25V-1.25Z",
  "M1.35,0L-.9,1.25V-1.25Z",
];

function createMarker(classIndex, x, y, size, color, isHollow, attributes = {}) {
  return svg("path", {
    d: MARKER_PATHS[classIndex],
    transform: `translate(${x},${y}) scale(${size})`,
    fill: isHollow ? "#fff" : color,
    stroke: isHollow ? color : "#fff",
    "stroke-width": isHollow ? 0.36 : 0.18,
    ...attributes,
  });
}

// One function per class. A pixel is on a hatch line if the result is a multiple of the period.
const HATCHES = [
  () => 1, (x, y) => x + y, (x, y) => x - y, (x) => x, (x, y) => y, (x, y) => 2 * x + y,
  (x, y) => 2 * x - y, (x, y) => x + 2 * y, (x, y) => x - 2 * y, (x, y) => 3 * x + y,
];

const parseHexColor = (color) => [1, 3, 5].map((i) => parseInt(color.slice(i, i + 2), 16));

// Rasterise `grids`, which are square arrays of scores stored bottom row first, with bilinear
// interpolation. The sign of a single grid selects class 0 or 1; with several, the argmax does.
// `getOpacity` maps the predicted class's margin to the opacity of its colour.
function drawHeatMap(canvas, grids, colors, getOpacity, hasBoundary = false) {
  const size = canvas.width, gridSize = Math.round(Math.sqrt(grids[0].length));
  const context = canvas.getContext("2d"), image = context.createImageData(size, size);
  const pixels = image.data, rgbColors = colors.map(parseHexColor), period = size > 100 ? 9 : 5;
  const scale = (gridSize - 1.001) / (size - 1);
  const lastClasses = new Uint8Array(size); // For each column, the class of its latest pixel.
  for (let y = 0, offset = 0; y < size; y++) {
    const v = (size - 1 - y) * scale, row = v | 0, yFraction = v - row;
    for (let x = 0; x < size; x++, offset += 4) {
      const u = x * scale, xFraction = u - (u | 0);
      const lowerIndex = row * gridSize + (u | 0), upperIndex = lowerIndex + gridSize;
      let classIndex = 0, best = grids.length === 1 ? 0 : -Infinity, secondBest = -Infinity;
      for (let k = 0; k < grids.length; k++) {
        const grid = grids[k];
        const lower = grid[lowerIndex] + xFraction * (grid[lowerIndex + 1] - grid[lowerIndex]);
        const upper = grid[upperIndex] + xFraction * (grid[upperIndex + 1] - grid[upperIndex]);
        const score = lower + yFraction * (upper - lower);
        if (score > best) {
          secondBest = best;
          best = score;
          classIndex = grids.length === 1 ? 1 : k;
        } else if (score > secondBest) secondBest = score;
      }
      let opacity = getOpacity(best - secondBest);
      if (HATCHES[classIndex](x, y) % period === 0) opacity *= 0.35;
      const isBoundary = hasBoundary && x && y
        && (classIndex !== lastClasses[x] || classIndex !== lastClasses[x - 1]);
      lastClasses[x] = classIndex;
      const rgb = rgbColors[classIndex];
      for (let channel = 0; channel < 3; channel++) {
        pixels[offset + channel] = isBoundary ? 50 : 255 - opacity * (255 - rgb[channel]);
      }
      pixels[offset + 3] = 255;
    }
  }
  context.putImageData(image, 0, 0);
}

// Split the DataView `bytes` into `count` typed arrays of equal length.
function decodeGrids(bytes, ArrayType, count) {
  const { buffer, byteOffset, byteLength } = bytes;
  const values = new ArrayType(buffer.slice(byteOffset, byteOffset + byteLength));
  const length = values.length / count;
  return Array.from({ length: count }, (_, i) => values.subarray(i * length, (i + 1) * length));
}
