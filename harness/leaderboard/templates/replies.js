// Shows the examples a page at a time. Texts enter the page only as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const [search, previous, next, position, list] = [
  "search", "previous", "next", "position", "examples",
].map((id) => document.getElementById(id));
const PAGE = 10;
const RECENT_TURNS = 3;
let matches = data.examples;
let start = 0;

function element(tag, children, properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children) made.append(child);
  return made;
}

function items(tag, positions, properties) {
  return element(tag, positions.map((at) => element("li", [data.texts[at]])), properties);
}

// A page of facts can be thousands of lines, so a list is made when it is first opened.
function folded(title, tag, positions) {
  if (!positions.length) return "";
  const details = element("details", [element("summary", [`${title} (${positions.length})`])]);
  details.addEventListener("toggle", () => details.append(items(tag, positions)), { once: true });
  return details;
}

function answer(name, positions, className = "") {
  const texts = positions.map((at) => element("p", data.texts[at] ? [data.texts[at]] : []));
  return element("section", [element("h4", [name]), ...texts], { className });
}

function card(example) {
  const cut = Math.max(example.history.length - RECENT_TURNS, 0);
  const answers = example.replies.map((at, run) => answer(data.systems[run], [at]));
  if (example.references.length) answers.unshift(answer("Reference", example.references, "reference"));
  return element("article", [
    element("h4", [example.id]),
    folded("Facts", "ul", data.facts[example.facts]),
    folded("Earlier turns", "ol", example.history.slice(0, cut)),
    items("ol", example.history.slice(cut), { start: cut + 1 }),
    element("div", answers, { className: "answers" }),
  ]);
}

function show(first) {
  start = first;
  const end = Math.min(start + PAGE, matches.length);
  list.replaceChildren(...matches.slice(start, end).map(card));
  position.textContent = matches.length ? `${start + 1} to ${end} of ${matches.length}` : "No match";
  previous.disabled = start === 0;
  next.disabled = end === matches.length;
}

function turnTo(first) {
  show(first);
  document.getElementById("replies").scrollIntoView();
}

search.addEventListener("input", () => {
  const wanted = search.value.toLowerCase();
  const has = (text) => text.toLowerCase().includes(wanted);
  const found = data.texts.map(has);
  matches = data.examples.filter(
    (e) => has(e.id) || [e.history, e.references, e.replies].flat().some((at) => found[at]),
  );
  turnTo(0);
});
previous.addEventListener("click", () => turnTo(start - PAGE));
next.addEventListener("click", () => turnTo(start + PAGE));
show(0);
