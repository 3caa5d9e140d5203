// The results of training: the decision regions under the data points, and the loss curves.

const PLANE_SIZE = 300;

function createClassLegend({ classes, colors, points, row_count: rowCount }) {
  const createEntry = (name, classIndex, color, isHollow) => html("span", {},
    svg("svg", { width: 13, height: 13 }, createMarker(classIndex, 6.5, 6.5, 4.5, color, isHollow)),
    name);
  const legend = html("div", { class: "plot-legend" },
    ...classes.map((name, classIndex) => createEntry(name, classIndex, colors[classIndex], false)));
  const [, , , , hasValidation] = points.at(-1); // The validation rows come last.
  if (hasValidation) legend.append(createEntry("held out", 0, "#777", true));
  if (rowCount > points.length) {
    legend.append(`${points.length} of ${rowCount.toLocaleString("en")} shown`);
  }
  return legend;
}

// `inspect` receives the row index of the point that the user activates.
function createPlaneView(configuration, inspect) {
  const { points, colors, columns, limit_labels: limitLabels, layer_sizes: sizes } = configuration;
  const canvas = html("canvas", { width: PLANE_SIZE, height: PLANE_SIZE });
  const caption = html("span", { class: "caption" });
  const markerSize = points.length > 300 ? 3 : points.length > 30 ? 4 : 7;
  const ring = svg("circle", { r: markerSize + 5, class: "selection-ring", visibility: "hidden" });
  const positions = new Map(
    points.map(([row, x, y]) => [row, [x * PLANE_SIZE, (1 - y) * PLANE_SIZE]]));
  const markers = points.map(([row, , , classIndex, isValidation]) => createMarker(
    classIndex, ...positions.get(row), markerSize, colors[classIndex], isValidation,
    { class: "point", "data-row": row, onclick: () => inspect(row) }));

  function highlightRow(row) {
    const [cx, cy] = positions.get(row) ?? [0, 0];
    updateElement(ring, { cx, cy, visibility: positions.has(row) ? "visible" : "hidden" });
  }

  // The plot is a single tab stop, rather than hundreds. The arrow keys move the selection.
  let selectedIndex = -1;
  function onkeydown(event) {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (step) {
      selectedIndex = (selectedIndex + step + points.length) % points.length;
      highlightRow(points[selectedIndex][0]);
    } else if (event.key === "Enter" && selectedIndex >= 0) inspect(points[selectedIndex][0]);
    else return;
    event.preventDefault();
    event.stopPropagation();
  }
  const scatter = svg("svg", {
    viewBox: `0 0 ${PLANE_SIZE} ${PLANE_SIZE}`, tabindex: 0, onkeydown,
    "data-lm-suppress-shortcuts": true,
    "aria-label": "Data points. Left and right choose one, and Enter opens its backward pass.",
  }, ...markers, ring);

  const createAxis = (i) => html("div", { class: `axis axis${i}` },
    ...[limitLabels[i][0], columns[i], limitLabels[i][1]].map((text) => html("span", {}, text)));

  return {
    element: html("div", {},
      html("div", { class: "heading" }, caption),
      html("div", { class: "plane" },
        createAxis(1), html("div", { class: "plot-area" }, canvas, scatter), createAxis(0)),
      createClassLegend(configuration)),
    highlightRow,
    draw(frame, unit) {
      caption.textContent = unit ? `Map of ${unit.name}` : "Click a point to see its backward pass";
      if (unit) {
        const grids = decodeGrids(frame.activations, Int8Array, frame.activation_ranges.length);
        drawHeatMap(canvas, [grids[unit.index]], colors, (magnitude) => magnitude / 260);
      } else {
        const scores = decodeGrids(frame.scores, Float32Array, sizes.at(-1));
        drawHeatMap(canvas, scores, colors, (margin) => 0.06 + (0.4 * margin) / (margin + 2), true);
      }
    },
  };
}

// Split 0 is the training set, and split 1 the validation set.
function createLossView() {
  const [left, right, top, bottom] = [40, 316, 7, 70];
  const createCurve = (split, d = false) =>
    svg("path", { d, class: "curve", "stroke-dasharray": split ? "4 3" : "none" });
  const createLabel = (y, text) => svg("text", { x: left - 4, y, "text-anchor": "end" }, text);
  const curves = [createCurve(0), createCurve(1)], maxLabel = createLabel(top + 5, "");
  const rows = ["training", "held out"].map((name, split) => html("tr", {},
    html("th", {}, svg("svg", { width: 24, height: 8 }, createCurve(split, "M0,4H20")), name),
    html("td", { class: "loss" }), html("td", {})));
  return {
    element: html("div", { class: "losses" },
      svg("svg", { viewBox: "0 0 320 76", role: "img", "aria-label": "Loss by epoch" },
        svg("path", { d: `M${left},${top}V${bottom}H${right}`, class: "spines" }),
        maxLabel, createLabel((top + bottom) / 2 + 4, "loss"), createLabel(bottom + 2, "0"),
        ...curves),
      html("table", {}, ...rows)),
    draw(frame) {
      const maxLoss = Math.max(...frame.loss_curves.flat(), 0) || 1;
      const getY = (loss) => bottom - ((loss ?? maxLoss) / maxLoss) * (bottom - top);
      maxLabel.textContent =
        maxLoss < 1000 ? maxLoss.toPrecision(maxLoss < 10 ? 2 : 3) : maxLoss.toExponential(0);
      curves.forEach((curve, split) => {
        const losses = frame.loss_curves[split] ?? [], row = rows[split];
        const xStep = (right - left) / Math.max(losses.length - 1, 20);
        curve.setAttribute("d",
          losses.map((loss, i) => `${i ? "L" : "M"}${left + i * xStep},${getY(loss)}`).join(""));
        row.hidden = split >= frame.losses.length;
        if (row.hidden) return;
        row.cells[1].textContent = `loss ${formatNumber(frame.losses[split])}`;
        row.cells[2].textContent = `${(100 * frame.accuracies[split]).toFixed(0)}% right`;
      });
    },
  };
}
