// Conveniences only: every page works without this file.
const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;

addEventListener("click", ({ target }) => {
  if (target.id !== "theme") return;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  // Whoever returns to the system's choice follows it again.
  localStorage.theme = root.dataset.theme === system ? "" : root.dataset.theme;
});

addEventListener("change", ({ target }) => target.closest("form.instant")?.requestSubmit());

const tip = Object.assign(document.createElement("div"), { id: "tip" });
addEventListener("pointermove", ({ target, clientX, clientY }) => {
  const text = target.closest?.("[data-tip]")?.dataset.tip;
  if (!text) return tip.remove();
  tip.textContent = text;
  document.body.append(tip);
  const gap = 14;
  tip.style.left = `${Math.min(clientX + gap, root.clientWidth - tip.offsetWidth - gap)}px`;
  tip.style.top = `${Math.min(clientY + gap, root.clientHeight - tip.offsetHeight - gap)}px`;
});
addEventListener("scroll", () => tip.remove());
