// Shows one of the thresholds that the page already holds. No number is computed here.
const slider = document.getElementById("threshold");
const stops = [...document.querySelectorAll("#tradeoff tbody")];

function show() {
  stops.forEach((stop, i) => (stop.hidden = i !== +slider.value));
  const { threshold } = stops[slider.value].dataset;
  slider.setAttribute("aria-valuetext", threshold);
  for (const label of document.querySelectorAll("#chosen, #option")) label.textContent = threshold;
}

slider.addEventListener("input", show);
show();
