// What the reader has chosen. It lives in the address, so that Reload, Back and a copied link all return to it.

const CHOICES = { view: "All", order: "In order", search: "", row: "" };

function readState() {
  return { ...CHOICES, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
}

// Typing and arrow keys replace the last step of the history, or Back would have to undo each key.
function writeState(state, { replace }) {
  const chosen = Object.entries(state).filter(([key, value]) => value !== "" && value !== CHOICES[key]);
  const address = `#${new URLSearchParams(chosen)}`;
  if (address !== (location.hash || "#")) history[replace ? "replaceState" : "pushState"](null, "", address);
}

// Drawing anew replaces elements, so the focus goes to the one that has the same key afterwards.
function keepingFocus(draw) {
  const key = document.activeElement?.dataset.key;
  draw();
  if (key) [...document.querySelectorAll("[data-key]")].find((node) => node.dataset.key === key)?.focus({ preventScroll: true });
}
