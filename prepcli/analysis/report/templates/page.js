
// The page works without this script, which only hides what a search does not match.
const tools = document.querySelector(".tools");
const search = tools.querySelector("input");
const buttons = [...tools.querySelectorAll("button")];
const squares = document.querySelectorAll(".map a");
const indexed = (selector, textOf) =>
  [...document.querySelectorAll(selector)].map((node) => [
    node,
    [textOf(node).textContent, ...(node.dataset.related?.split("\n") ?? [])].map(folded),
  ]);
const cards = indexed("article", (card) => card.querySelector(".top"));
const rows = indexed(".lineage tbody tr", (row) => row);
let label = null;

function folded(text) {
  return text.normalize("NFC").toLowerCase();
}

// A name such as "text_…" stands for all the columns of a matrix.
function matches(names, text) {
  return names.some((name) => name.includes(text) || (name.endsWith("_…") && text.startsWith(name.slice(0, -1))));
}

function filter() {
  const text = folded(search.value.trim());
  let shown = 0;
  cards.forEach(([card, names], index) => {
    card.hidden = !matches(names, text) || (label !== null && !card.dataset.tags.split("|").includes(label));
    squares[index]?.classList.toggle("faint", card.hidden);
    shown += !card.hidden;
  });
  for (const [row, names] of rows) row.hidden = !matches(names, text);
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
function startSearch(event) {
  event.preventDefault();
  document.querySelector("#columns").scrollIntoView();
  search.focus();
}
document.querySelector(".skip").addEventListener("click", startSearch);
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search && !event.ctrlKey && !event.metaKey) startSearch(event);
});
tools.hidden = false;
filter();
