// The network diagram: a heat map of each unit's activation, and an edge for each weight.

const DIAGRAM = { width: 480, height: 400, top: 8, margin: 36 };

const formatPercent = (value, total) => `${(100 * value) / total}%`;

function createStepper(noun, value, min, max, onChange, label) {
  const createButton = (verb, symbol, step, disabled) => html("button",
    { "aria-label": `${verb} a ${noun}`, disabled, onclick: () => onChange(value + step) }, symbol);
  return html("span", { class: "stepper" },
    createButton("Remove", "−", -1, value <= min),
    html("span", {}, label),
    createButton("Add", "+", 1, value >= max));
}

function createWeightLegend(colors) {
  const createSwatch = (color, dashes) => svg("svg", { width: 22, height: 8 },
    svg("path", { d: "M0,4H22", stroke: color, "stroke-width": 3, "stroke-dasharray": dashes }));
  return html("span", { class: "plot-legend" },
    createSwatch(colors[1], "none"), "positive weight", createSwatch(colors[0], "5 3"), "negative");
}

// `onHover` receives the hovered unit or null, and `setStatus` the hovered element's description.
function createNetworkView(configuration, configure, onHover, setStatus) {
  const { layer_sizes: sizes, colors, is_standardized: isStandardized } = configuration;
  const { max_layers: maxLayers, max_units: maxUnits } = configuration;
  const { hidden } = configuration.settings;
  const { width, height, top, margin } = DIAGRAM, outputLayer = sizes.length - 1;
  const isHidden = (layer) => layer > 0 && layer < outputLayer;
  const getLayerX = (layer) => margin + (layer * (width - 2 * margin)) / outputLayer;
  const edgeLayer = svg("svg", { viewBox: `0 0 ${width} ${height}` });
  const diagram = html("div", { class: "network-diagram" }, edgeLayer);
  let frame, describeHovered = null;

  function addHoverStatus(element, describe, unit = null) {
    const enter = () => { describeHovered = describe; setStatus(describe()); onHover(unit); };
    const leave = () => { describeHovered = null; setStatus(""); onHover(null); };
    return updateElement(element,
      { onpointerenter: enter, onpointerleave: leave, onfocus: enter, onblur: leave });
  }

  function getUnitName(layer, i) {
    if (layer === 0) return configuration.columns[i];
    if (isHidden(layer)) return `unit ${i + 1} of layer ${layer}`;
    return sizes[layer] === 1 ? "the output" : `the output for ${configuration.classes[i]}`;
  }

  // `i` counts within the layer, and `index` over the whole network.
  function describeUnit(layer, i, index) {
    const [low, high] = layer
      ? frame.activation_ranges[index].map(formatNumber) : configuration.limit_labels[i];
    const range = `${getUnitName(layer, i)} runs from ${low} to ${high}`;
    if (layer) return `${range}; its bias is ${formatNumber(frame.biases[layer - 1][i])}`;
    return isStandardized ? `${range}; blue is above its mean` : range;
  }

  function describeWeight(layer, i, j) {
    const source = `${!layer && isStandardized ? "standardised " : ""}${getUnitName(layer, i)}`;
    const weight = formatNumber(frame.weights[layer][j][i]);
    return `The weight from ${source} to ${getUnitName(layer + 1, j)} is ${weight}`;
  }

  let unitCount = 0;
  const units = sizes.map((size, layer) => {
    const spacing = Math.min(isHidden(layer) ? 62 : 84, (height - top) / size);
    const side = Math.min(44, spacing - 4);
    return Array.from({ length: size }, (_, i) => {
      const x = getLayerX(layer), y = (height + top) / 2 + (i - (size - 1) / 2) * spacing;
      const index = unitCount++, name = getUnitName(layer, i);
      const canvas = html("canvas",
        { width: 44, height: 44, class: "unit", tabindex: 0, role: "img", "aria-label": name });
      Object.assign(canvas.style, {
        left: formatPercent(x, width),
        top: formatPercent(y, height),
        width: formatPercent(side, width),
      });
      diagram.append(addHoverStatus(canvas, () => describeUnit(layer, i, index), { index, name }));
      if (layer === 0) {
        const label = svg("text", { x: 2, y: y - side / 2 - 6 }, name);
        if (name.length < 9) updateElement(label, { x, "text-anchor": "middle" });
        edgeLayer.append(label);
      }
      return { x, y, side, canvas };
    });
  });

  // Indexed as the weights are: [layer][target][source].
  const edges = units.slice(1).map((targets, layer) => targets.map((target, j) =>
    units[layer].map((source, i) => {
      const startX = source.x + source.side / 2, endX = target.x - target.side / 2;
      const midX = (startX + endX) / 2, startY = source.y, endY = target.y;
      const d = `M${startX},${startY}C${midX},${startY} ${midX},${endY} ${endX},${endY}`;
      const edge = svg("path", { d, class: "weight" });
      edgeLayer.prepend(addHoverStatus(edge, () => describeWeight(layer, i, j)));
      return edge;
    })));

  const layerControls = sizes.map((size, layer) => {
    const setWidth = (count) => configure({ hidden: hidden.with(layer - 1, count) });
    const control = isHidden(layer)
      ? createStepper(`unit in layer ${layer}`, size, 1, maxUnits, setWidth, `${size}`)
      : html("span", { class: "muted-text" }, layer ? "output" : "inputs");
    control.style.left = formatPercent(getLayerX(layer), width);
    return control;
  });
  const setDepth = (depth) =>
    configure({ hidden: [...hidden, hidden.at(-1) ?? 4].slice(0, depth) });
  const depthLabel = `${hidden.length} hidden layer${hidden.length === 1 ? "" : "s"}`;

  return {
    element: html("div", { class: "network" },
      html("div", { class: "heading" },
        createStepper("layer", hidden.length, 0, maxLayers, setDepth, depthLabel),
        createWeightLegend(colors)),
      html("div", { class: "layer-controls" }, ...layerControls),
      diagram),
    draw(latestFrame) {
      frame = latestFrame;
      const grids = decodeGrids(frame.activations, Int8Array, unitCount);
      units.flat().forEach(({ canvas }, index) =>
        drawHeatMap(canvas, [grids[index]], colors, (magnitude) => magnitude / 150));
      const weights = frame.weights.flat(2);
      edges.flat(2).forEach((edge, index) => {
        const weight = weights[index], strength = Math.tanh(Math.abs(weight) / 2.5);
        edge.setAttribute("stroke", colors[+(weight >= 0)]);
        edge.setAttribute("stroke-width", (0.4 + 4.2 * strength).toFixed(2));
        edge.setAttribute("stroke-opacity", (0.25 + 0.55 * strength).toFixed(2));
        edge.setAttribute("stroke-dasharray", weight < 0 ? "6 3" : "none");
      });
      if (describeHovered) setStatus(describeHovered());
    },
  };
}
