// Replaces the static diagram that `explore` put on the page with an interactive explorer.
// Each explorer has its own shadow root, so it shares no styles or state with another.
(() => {
  const TEMPLATE = `
    <div class="toolbar">
      <button data-action="first" aria-label="First step" title="First step (Home)">«</button>
      <button data-action="previous" title="Previous step (←)">‹ Back</button>
      <button data-action="next" title="Next step (→)">Next ›</button>
      <button data-action="last" aria-label="Last step" title="Last step (End)">»</button>
      <input type="range" min="0" aria-label="Step">
      <button data-action="quiz" title="Hide each gradient until it is clicked">Quiz</button>
      <button data-action="zoomOut" aria-label="Zoom out" title="Zoom out (−)">−</button>
      <button data-action="zoomIn" aria-label="Zoom in" title="Zoom in (+, or Ctrl and the wheel)">+</button>
      <button data-action="fit" title="Show the whole picture (0)">Fit</button>
    </div>
    <div class="caption" aria-live="polite">
      <span class="phase"></span><span class="sentence"></span><div class="hint"></div>
    </div>
    <nav class="breadcrumbs"></nav>
    <div class="viewport"></div>`;
  const KEY_ACTIONS = {
    ArrowRight: "next", ArrowLeft: "previous", Home: "first", End: "last", Escape: "cancel",
    "+": "zoomIn", "=": "zoomIn", "-": "zoomOut", 0: "fit",
  };

  // The page outlives a cell's output, so its listeners must not keep the explorer in memory.
  function observeTheme(explorerRef) {
    const applyTheme = () => explorerRef.deref()?.applyTheme();
    matchMedia("(prefers-color-scheme: dark)").onchange = applyTheme;
    new MutationObserver(applyTheme).observe(document.body, { attributeFilter: ["data-jp-theme-light"] });
  }

  class Explorer {
    constructor(host, { views, style, theme }) {
      const root = host.attachShadow({ mode: "open" });
      root.innerHTML = `<style></style><div class="app" tabindex="0">${TEMPLATE}</div>`;
      root.querySelector("style").textContent = style;
      this.query = (selector) => root.querySelector(selector);
      this.app = this.query(".app");
      this.viewport = this.query(".viewport");
      Object.assign(this, { views, theme, isQuiz: views[0].quiz, viewStack: [], viewStates: new Map() });
      this.addListeners();
      this.openView(0);
    }

    addListeners() {
      const actions = {
        first: () => this.goToStep(0),
        previous: () => this.goToStep(this.state.step - 1),
        next: () => this.goToStep(this.state.step + 1),
        last: () => this.goToStep(Infinity),
        cancel: () => {
          if (this.selectedBox === null) this.returnToLevel(this.viewStack.length - 2);
          else this.goToStep(this.state.step);
        },
        quiz: () => {
          this.isQuiz = !this.isQuiz;
          for (const state of this.viewStates.values()) state.answered.clear();
          this.goToStep(this.isQuiz && this.state.step === 0 ? Infinity : this.state.step);
        },
        zoomIn: () => this.zoomBy(1.3),
        zoomOut: () => this.zoomBy(1 / 1.3),
        fit: () => this.setCamera(0, 0, 1),
      };
      this.query(".toolbar").onclick = (event) => actions[event.target.dataset.action]?.();
      this.query("input").oninput = (event) => this.goToStep(Number(event.target.value));
      const onKey = (event) => {
        if (event.ctrlKey || event.metaKey || event.altKey) return;
        const isActivation = ["Enter", " "].includes(event.key) && event.target.closest(".viewport");
        if (isActivation) this.activateElement(event.target);
        else if (event.key in KEY_ACTIONS) actions[KEY_ACTIONS[event.key]]();
        else return;
        event.preventDefault();
        event.stopPropagation();
      };
      this.app.onkeydown = onKey;
      // On a standalone page, the keys work without focus.
      if (document.body.matches(".chainrule-page")) document.body.onkeydown = onKey;
      // A notebook takes the focus for its cell on a click, and the arrow keys with it.
      this.app.onmousedown = (event) => event.stopPropagation();
      this.app.setAttribute("data-lm-suppress-shortcuts", "true");
      this.addPointerListeners();
      observeTheme(new WeakRef(this));
    }

    addPointerListeners() {
      let dragOrigin = null;
      let hasMoved = false;
      this.viewport.onpointerdown = (event) => {
        dragOrigin = { x: event.clientX - this.camera.x, y: event.clientY - this.camera.y };
        hasMoved = false;
      };
      this.viewport.onpointermove = (event) => {
        if (!dragOrigin || !event.buttons) return (dragOrigin = null);
        const [x, y] = [event.clientX - dragOrigin.x, event.clientY - dragOrigin.y];
        hasMoved ||= Math.hypot(x - this.camera.x, y - this.camera.y) > 4;
        if (hasMoved) this.setCamera(x, y, this.camera.scale);
      };
      this.viewport.onclick = (event) => hasMoved || this.activateElement(event.target);
      this.viewport.addEventListener("wheel", (event) => {
        if (!event.ctrlKey && !event.metaKey) return; // The plain wheel scrolls the page.
        event.preventDefault();
        const amount = Math.max(-30, Math.min(event.deltaY, 30));
        this.zoomBy(Math.exp(-amount / 150), event.clientX, event.clientY);
      }, { passive: false });
    }

    applyTheme() {
      const jupyterLightTheme = document.body.dataset.jpThemeLight;
      const prefersDark = jupyterLightTheme
        ? jupyterLightTheme === "false"
        : matchMedia("(prefers-color-scheme: dark)").matches;
      const isDark = this.theme === "auto" ? prefersDark : this.theme === "dark";
      this.app.classList.toggle("dark", isDark);
      this.svg.setAttribute("class", isDark ? "chainrule-dark" : "chainrule-light");
    }

    setCamera(x, y, scale) {
      this.camera = { x, y, scale };
      this.svg.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
      this.viewport.classList.toggle("zoomed", scale > 1);
    }

    zoomBy(factor, clientX, clientY) {
      const viewportRect = this.viewport.getBoundingClientRect();
      const svgRect = this.svg.getBoundingClientRect();
      const { x, y, scale } = this.camera;
      const nextScale = Math.max(0.4, Math.min(scale * factor, 60));
      const shrink = 1 - nextScale / scale; // The point under the pointer stays fixed.
      this.setCamera(
        x + ((clientX ?? viewportRect.x + viewportRect.width / 2) - svgRect.x) * shrink,
        y + ((clientY ?? viewportRect.y + viewportRect.height / 2) - svgRect.y) * shrink,
        nextScale,
      );
    }

    returnToLevel(level) {
      if (level >= 0) this.openView(this.viewStack.splice(level)[0]);
    }

    openView(viewIndex) {
      const view = (this.view = this.views[viewIndex]);
      if (!this.viewStates.has(viewIndex)) {
        const step = viewIndex === 0 && !view.opensAtEnd ? 0 : view.steps.length;
        this.viewStates.set(viewIndex, { step, answered: new Set() });
      }
      this.state = this.viewStates.get(viewIndex);
      this.viewStack.push(viewIndex);
      const breadcrumbs = this.viewStack.flatMap((viewIndex, level) => {
        const button = document.createElement("button");
        button.textContent = this.views[viewIndex].title;
        button.onclick = () => this.returnToLevel(level);
        return [" › ", button];
      });
      this.query(".breadcrumbs").replaceChildren(...(this.viewStack.length > 1 ? breadcrumbs.slice(1) : []));
      this.viewport.innerHTML = view.svg;
      this.svg = this.viewport.firstElementChild;
      this.svg.setAttribute("role", "group");
      this.boxes = [...this.svg.querySelectorAll(".box")];
      this.edges = [...this.svg.querySelectorAll(".edge")];
      this.boxes.forEach((box, i) => {
        box.classList.toggle("expandable", i in view.children);
        box.setAttribute("tabindex", 0);
        box.setAttribute("role", "button");
        box.tooltip = box.querySelector("title");
      });
      this.query("input").max = view.steps.length;
      if (this.viewStates.size > 1) this.app.focus({ preventScroll: true });
      this.applyTheme();
      this.setCamera(0, 0, 1);
      this.goToStep(this.state.step);
    }

    // Returns the elements that `step` reveals: its edges' arrows, or the sum below its box.
    getStepElements(step) {
      if (step.kind === "sum") return [this.boxes[step.box].querySelector(".sum")];
      const selector = step.kind === "forward" ? ".forward-group" : ".backward-group";
      return step.edges.map((i) => this.edges[i].querySelector(selector));
    }

    goToStep(stepIndex) {
      const { steps } = this.view;
      const current = (this.state.step = Math.max(0, Math.min(stepIndex, steps.length)));
      this.selectedBox = null;
      for (const element of this.svg.querySelectorAll(".current, .highlighted, .dimmed, .selected")) {
        element.classList.remove("current", "highlighted", "dimmed", "selected");
      }
      steps.forEach((step, i) => {
        const elements = this.getStepElements(step);
        for (const element of elements) element.classList.toggle("pending", i >= current);
        if (step.kind !== "forward") this.updateQuestion(elements[0].querySelector(".value-label") ?? elements[0], i);
        if (i === current - 1) [...elements, this.boxes[step.box]].forEach((element) => element.classList.add("current"));
      });
      for (const box of this.boxes) { // A tooltip would reveal the answer.
        if (box.tooltip) this.isQuiz ? box.tooltip.remove() : box.prepend(box.tooltip);
      }
      this.query("input").value = current;
      this.query("[data-action=quiz]").setAttribute("aria-pressed", this.isQuiz);
      for (const [name, end] of [["first", 0], ["previous", 0], ["next", steps.length], ["last", steps.length]]) {
        this.query(`[data-action=${name}]`).setAttribute("aria-disabled", current === end);
      }
      this.describeStep(current - 1);
    }

    isAnswerHidden(i) {
      return this.isQuiz && this.view.steps[i].kind !== "forward" && !this.state.answered.has(i);
    }

    updateQuestion(answer, i) {
      answer.classList.toggle("unanswered", this.isAnswerHidden(i));
      if (!this.isAnswerHidden(i) || answer.querySelector(".question")) return;
      // Read attributes, since a notebook may hide the output, which then cannot be measured.
      const text = answer.querySelector("text");
      const x = Number(text.getAttribute("x")) + (text.getAttribute("text-anchor") === "start" ? 14 : 0);
      answer.insertAdjacentHTML("beforeend", `
        <g class="question" data-step="${i}" tabindex="0" role="button" aria-label="Show this gradient"
           transform="translate(${x} ${text.getAttribute("y")})">
          <rect x="-14" y="-12" width="28" height="17" rx="5"/><text class="gradient strong" y="1.5">?</text>
        </g>`);
    }

    setCaption(phase, sentence, hint) {
      this.query(".phase").textContent = phase;
      this.query(".phase").classList.toggle("backward", phase.startsWith("Backward"));
      this.query(".sentence").textContent = sentence;
      this.query(".hint").textContent = hint;
    }

    describeStep(i) {
      const { steps, hiddenNote, children } = this.view;
      const canOpen = Object.keys(children).length > 0;
      const usageHint = `Click an input to light its paths${canOpen ? ", or a folded box to open it" : ""}.`;
      if (i < 0) return this.setCaption("Start", "The inputs are set. Press Next, or →.", `${usageHint} ${hiddenNote}`);
      const step = steps[i];
      const isForward = step.kind === "forward";
      const pass = steps.filter((other) => (other.kind === "forward") === isForward);
      const phase = `${isForward ? "Forward" : "Backward"} ${pass.indexOf(step) + 1}/${pass.length}`;
      if (this.isAnswerHidden(i)) this.setCaption(phase, `${step.text.split(" = ")[0]} = ?`, "Work it out, then click its ? to check.");
      else this.setCaption(phase, step.text, step.hint);
    }

    activateElement(target) {
      const question = target.closest(".question");
      if (question) {
        const i = Number(question.dataset.step);
        this.state.answered.add(i);
        this.goToStep(this.state.step);
        this.app.focus({ preventScroll: true });
        return this.describeStep(i);
      }
      const box = target.closest(".box");
      const i = box ? Number(box.dataset.box) : null;
      const child = this.view.children[i];
      if (typeof child === "number") this.openView(child);
      else if (child) this.setCaption("Folded", "This box is not in the page.", `To see it, call explore with focus=${JSON.stringify(child)}.`);
      else if (i === null || i === this.selectedBox) this.goToStep(this.state.step);
      else this.highlightPaths(i);
    }

    highlightPaths(startBox) {
      this.goToStep(this.state.step);
      this.selectedBox = startBox;
      const { edges, names } = this.view;
      const pathCounts = this.boxes.map((_, i) => Number(i === startBox));
      for (const [source, target] of edges) pathCounts[target] += pathCounts[source]; // Sorted by target.
      this.edges.forEach((edge, i) => edge.classList.add(pathCounts[edges[i][0]] ? "highlighted" : "dimmed"));
      this.boxes.forEach((box, i) => {
        box.classList.remove("current");
        box.classList.toggle("dimmed", !pathCounts[i]);
      });
      this.boxes[startBox].classList.add("selected");
      const total = pathCounts.at(-1);
      this.setCaption(
        "Paths",
        `${total.toLocaleString("en")} ${total === 1 ? "path leads" : "paths lead"} from ${names[startBox]} to ${names.at(-1)} in this picture.`,
        "Multiply the local derivatives along each path, and add the paths up. Click again to see everything.",
      );
    }
  }

  async function decodePayload(text) {
    const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  }

  async function mountExplorer(host) {
    if (!host?.dataset.views || host.shadowRoot) return;
    const content = await decodePayload(host.dataset.views);
    if (!host.shadowRoot) new Explorer(host, content);
  }

  // Only the picture that came with this script: another may be from an untrusted notebook.
  mountExplorer(document.currentScript?.previousElementSibling);
})();
