// Light or dark: as the system has it, until the button says otherwise.

const THEMES = ["auto", "light", "dark"];
const button = document.getElementById("theme");

function apply(theme) {
  document.documentElement.dataset.theme = theme;
  button.textContent = `Theme: ${theme}`;
}

button.addEventListener("click", () => {
  const next = THEMES[(THEMES.indexOf(document.documentElement.dataset.theme) + 1) % THEMES.length];
  localStorage.setItem("theme", next);
  apply(next);
});
apply(localStorage.getItem("theme") ?? "auto");
