
// The page works without this script, which only hides what a search does not match.
const tools = document.querySelector(".tools");
const search = tools.querySelector("input");
const buttons = [...tools.querySelectorAll("button")];
const squares = document.querySelectorAll(".map a");
const indexed = (selector, textOf) =>
  [...document.querySelectorAll(selector)].map((node) => [node, textOf(node).textContent.toLowerCase()]);
const cards = indexed("article", (card) => card.querySelector(".top"));
const rows = indexed(".lineage tbody tr", (row) => row);
let label = null;

function filter() {
  const text = search.value.trim().toLowerCase();
  let shown = 0;
  cards.forEach(([card, words], index) => {
    card.hidden = !words.includes(text) || (label !== null && card.dataset.label !== label);
    squares[index]?.classList.toggle("faint", card.hidden);
    shown += !card.hidden;
  });
  for (const [row, words] of rows) row.hidden = !words.includes(text);
  for (const button of buttons) button.setAttribute("aria-pressed", button.value === label);
  tools.querySelector("output").textContent = `${shown} of ${cards.length} shown`;
}

search.addEventListener("input", filter);
for (const button of buttons) {
  button.addEventListener("click", () => {
    label = label === button.value ? null : button.value;
    filter();
  });
}
// A link must not lead to a hidden card.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (link && document.querySelector(link.hash).hidden) {
    [search.value, label] = ["", null];
    filter();
  }
});
tools.hidden = false;
filter();
