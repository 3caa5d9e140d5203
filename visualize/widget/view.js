// The widget's entry point: assembles the controls and views, and requests frames while playing.

const MIN_FRAME_INTERVAL_MS = 33; // At a higher frame rate, training ends too soon to follow.
const MENU_LABELS = {
  activation: "Activation", optimizer: "Optimiser", lr: "Learning rate",
  weight_decay: "Weight decay", batch_size: "Batch", speed: "Speed",
};
const DISCONNECTED_NOTICE =
  "The kernel of this playground has stopped or restarted. Run the cell again.";
const DEFAULT_STATUS = "Each square maps a unit's output over the plane; positive is blue and "
  + "hatched. Point at a square or a line.";
const STOPPED_STATUSES = ["restarting", "autorestarting", "dead"];

// Record a stopped kernel on the model, so that views created later see it too.
// The widget manager keeps such a model and emits no event.
function initialize({ model }) {
  const kernel = model.widget_manager?.kernel;
  const checkKernel = () => {
    const isStopped = kernel.isDisposed || STOPPED_STATUSES.includes(kernel.status);
    if (isStopped) model.set("_is_disconnected", true);
  };
  const signals = [kernel?.statusChanged, kernel?.disposed];
  signals.forEach((signal) => signal?.connect(checkKernel));
  return () => signals.forEach((signal) => signal?.disconnect(checkKernel));
}

const createButton = (text, title, onclick) => html("button", { title, onclick }, text);

function createMenu(name, { settings, choices }, configure) {
  const current = settings[name], values = [...new Set([...choices[name], current])];
  const formatOption = (value) =>
    value === null ? "all" : name === "speed" ? `${value}×` : String(value);
  const onchange = () => configure({ [name]: values[select.selectedIndex] });
  const select = html("select", { "aria-label": MENU_LABELS[name], onchange },
    ...values.map((value) => html("option", { selected: value === current }, formatOption(value))));
  return html("label", {}, MENU_LABELS[name], select);
}

function createDatasetControls({ thumbnails, settings, colors }, configure) {
  const createThumbnail = (points) => svg("svg", { viewBox: "0 0 44 44" },
    ...points.map(([, x, y, classIndex]) =>
      createMarker(classIndex, 44 * x, 44 * (1 - y), 1.4, colors[classIndex], false)));
  const buttons = Object.entries(thumbnails).map(([name, points]) => html("button", {
    "aria-label": name, "aria-pressed": String(name === settings.data),
    onclick: () => configure({ data: name }),
  }, createThumbnail(points), name));
  if (settings.noise === null) return buttons; // The user's own data has no noise setting.
  const slider = html("input", {
    type: "range", min: 0, max: 0.6, step: 0.01, value: settings.noise, "aria-label": "Noise",
    onchange: () => configure({ noise: slider.valueAsNumber }),
  });
  return [...buttons, html("label", {}, `Noise ${settings.noise}`, slider)];
}

function render({ model, el }) {
  const isConnected = () => !model.get("_is_disconnected");
  const send = (message) => isConnected() && model.send(message);
  const configure = (changes) => send({ configure: changes });
  const reseed = () => configure({ seed: model.get("_configuration").settings.seed + 1 });
  const setTrait = (name, value) => {
    model.set(name, value);
    if (isConnected()) model.save_changes();
  };
  const playButton =
    createButton("", "Train, or pause", () => setTrait("playing", !model.get("playing")));
  playButton.className = "play";
  const [epoch, menus, datasetPanel, networkPanel, resultsPanel, status, notice, inspector] = [
    "epoch", "menus", "dataset-panel", "network-panel", "results-panel", "status muted-text",
    "notice", "inspector",
  ].map((className) => html("div", { class: className }));
  const code = html("code"), lossView = createLossView();
  notice.setAttribute("role", "alert");
  const root = html("div", { class: "chainrule-playground" },
    html("fieldset", { class: "control-bar" },
      html("div", { class: "buttons" }, playButton,
        createButton("Step", "Train for one epoch", () => send({ command: "step" })),
        createButton("Reset", "Go back to the first weights", () => send({ command: "reset" })),
        createButton("Reseed", "Start from other random weights", reseed),
        html("label", {}, "Epoch", epoch)),
      menus),
    notice,
    html("fieldset", { class: "panels" }, datasetPanel, networkPanel, resultsPanel),
    inspector,
    html("details", {}, html("summary", {}, "These settings in Python"), html("pre", {}, code)));
  el.append(root);

  let configuration, networkView, planeView, hoveredUnit = null, timeoutId, lastRequestTime = 0;
  const setStatus = (text) => { status.textContent = text || DEFAULT_STATUS; };
  const onHover = (unit) => {
    hoveredUnit = unit;
    planeView.draw(model.get("_frame"), unit);
  };

  function rebuildViews() {
    // Replacing the controls drops the keyboard focus, so restore it by label.
    const { activeElement } = document;
    const focusedLabel = root.contains(activeElement) && activeElement.getAttribute("aria-label");
    configuration = model.get("_configuration");
    hoveredUnit = null;
    networkView = createNetworkView(configuration, configure, onHover, setStatus);
    planeView = createPlaneView(configuration, (row) => send({ inspect: row }));
    menus.replaceChildren(
      ...Object.keys(MENU_LABELS).map((name) => createMenu(name, configuration, configure)));
    datasetPanel.replaceChildren(...createDatasetControls(configuration, configure));
    networkPanel.replaceChildren(networkView.element, status);
    resultsPanel.replaceChildren(planeView.element, lossView.element);
    planeView.highlightRow(model.get("_inspection").row);
    setStatus("");
    if (focusedLabel) root.querySelector(`[aria-label="${CSS.escape(focusedLabel)}"]`)?.focus();
  }

  function drawFrame() {
    if (configuration !== model.get("_configuration")) rebuildViews();
    scheduleNextFrame(); // Before drawing, so that the kernel trains concurrently.
    const frame = model.get("_frame");
    networkView.draw(frame);
    planeView.draw(frame, hoveredUnit);
    lossView.draw(frame);
    epoch.textContent = frame.epoch.toLocaleString("en");
    code.textContent = frame.code;
  }

  function scheduleNextFrame() {
    clearTimeout(timeoutId);
    if (!model.get("playing")) return;
    const requestFrame = () => {
      lastRequestTime = performance.now();
      send({ acknowledge: model.get("_frame").sequence_number });
    };
    const delay = lastRequestTime + MIN_FRAME_INTERVAL_MS - performance.now();
    if (delay > 0) timeoutId = setTimeout(requestFrame, delay);
    else requestFrame();
  }

  function updateInspector() {
    const { row, title, markup } = model.get("_inspection");
    planeView.highlightRow(row);
    inspector.replaceChildren();
    if (!markup) return;
    inspector.append(
      html("div", { class: "heading" }, html("span", { class: "caption" }, title),
        createButton("Close", "Close the backward pass", () => setTrait("_inspection", {}))),
      // The markup comes from `explore`. Unlike innerHTML, a fragment executes its script.
      document.createRange().createContextualFragment(markup));
  }

  function updatePlayButton() {
    playButton.textContent = isConnected() && model.get("playing") ? "❚❚ Pause" : "▶ Play";
  }

  function updateNotice() {
    notice.textContent = isConnected() ? model.get("_notice") : DISCONNECTED_NOTICE;
  }

  function updateConnectionState() {
    for (const fieldset of root.querySelectorAll(":scope > fieldset")) {
      fieldset.disabled = !isConnected();
    }
    updatePlayButton();
    updateNotice();
  }

  model.on("change:_frame", drawFrame);
  model.on("change:playing", updatePlayButton);
  model.on("change:_notice", updateNotice);
  model.on("change:_inspection", () => {
    updateInspector();
    if (inspector.firstChild) inspector.scrollIntoView({ block: "nearest", behavior: "smooth" });
  });
  model.on("change:_is_disconnected", updateConnectionState);
  drawFrame();
  updateConnectionState();
  updateInspector();
  return () => clearTimeout(timeoutId);
}

export default { initialize, render };
