// Every page works without this. It adds the theme switch, the charts' readings and two shortcuts.
const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;

addEventListener("click", ({ target }) => {
  if (!target.closest("[data-theme-switch]")) return;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
  event.preventDefault();
  const box = document.querySelector("input[type=search]");
  if (box) box.focus();
  else document.querySelector(".sidebar a[href^='/search']")?.click();
});

const tip = Object.assign(document.createElement("div"), { className: "tip" });
addEventListener("pointermove", ({ target, clientX, clientY }) => {
  const text = target.closest?.("[data-tip]")?.dataset.tip;
  if (!text) return tip.remove();
  tip.textContent = text;
  document.body.append(tip);
  tip.style.left = `${Math.max(8, Math.min(clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${Math.max(8, clientY - tip.offsetHeight - 10)}px`;
});

// A choice by pointer applies at once. Arrow keys pass through other options on their way, so they wait for Apply.
let usesKeys = false;
addEventListener("keydown", () => (usesKeys = true));
addEventListener("pointerdown", () => (usesKeys = false));
addEventListener("change", ({ target }) => {
  if (!usesKeys && target.matches(".filters select")) target.form.requestSubmit();
});

// Fields left empty stay out of the address.
addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});
