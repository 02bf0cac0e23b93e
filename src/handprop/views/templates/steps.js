// Shows and hides what the page already holds. No number is computed here.
const steps = [...document.querySelectorAll(".step")];
const network = document.getElementById("network");
const [back, next] = ["back", "next"].map((id) => document.getElementById(id));
let current = 0;

function show(index) {
  current = Math.max(0, Math.min(steps.length - 1, index));
  steps.forEach((step, i) => (step.hidden = i !== current));
  back.disabled = current === 0;
  next.disabled = current === steps.length - 1;
  document.getElementById("position").textContent = `Step ${current + 1} of ${steps.length}`;

  const { phase, layer } = steps[current].dataset;
  const reached = (wanted) =>
    steps.slice(0, current + 1).filter((s) => s.dataset.phase === wanted).map((s) => +s.dataset.layer);
  const [valued, returned] = [reached("forward"), reached("backward")];
  network.setAttribute("class", phase);
  for (const part of network.querySelectorAll("[data-layer]")) {
    const own = +part.dataset.layer;
    const isEdge = part.matches(".edge");
    const isActive = phase === "update" ? isEdge : own === +layer && !(isEdge && phase === "loss");
    part.classList.toggle("active", isActive);
    part.classList.toggle("has-value", valued.includes(own));
    part.classList.toggle("has-delta", returned.includes(Math.max(own, 0)));
    if (part.matches(".arrow")) {
      part.textContent = (isActive && { forward: "values →", backward: "← deltas" }[phase]) || "";
    }
  }
  follow(phase === "update" ? 0 : +layer);
}

// On a narrow screen, bring the step's units and the edges into them into view.
function follow(layer) {
  const frame = document.getElementById("window");
  const boxes = [...network.querySelectorAll(`.unit[data-layer="${layer}"]`)];
  const right = Math.max(...boxes.map((box) => box.getBoundingClientRect().right));
  frame.scrollLeft += right + 12 - frame.getBoundingClientRect().right;
}

function point(event) {
  const part = event.target.closest("[data-detail]");
  if (!part) return;
  document.getElementById("detail").textContent = part.dataset.detail.trim();
  document.querySelector("aside").className = "pointed";
}

back.addEventListener("click", () => show(current - 1));
next.addEventListener("click", () => show(current + 1));
document.addEventListener("keydown", (event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (move && !event.altKey && !event.metaKey) show(current + move);
});
network.addEventListener("pointerover", point);
network.addEventListener("click", point);
document.getElementById("window").addEventListener("focusin", point); // on the SVG, it would add a tab stop
show(0);
