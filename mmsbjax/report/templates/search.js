// The search, and a node's card. Users' text goes in as text nodes, and never as markup.
"use strict";
const MOST_MATCHES = 12;
const data = JSON.parse(document.getElementById("data").textContent);
const [form, found, matches, card] = ["search", "found", "matches", "node"].map((id) => document.getElementById(id));
const input = form.querySelector("input");
let index;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}
const isolated = (text) => make("bdi", {}, text);
const row = (...cells) => make("tr", {}, ...cells);
const cell = (...children) => make("td", {}, ...children);
const figure = (...children) => make("td", { className: "n" }, ...children);
const bar = (percent) => figure(make("meter", { max: 100, value: percent }), `${percent}%`);
const folded = (text) => text.normalize("NFKD").replace(/\p{Mn}/gu, "").toLowerCase();

function entry(node) {
  const [label, name, side, links, confidence, groups = []] = data.entries[node] ?? data.others[node];
  return { label, name, side: data.twoMode ? ["source", "target"][side] : "node", links, confidence, groups };
}

function caption(node) {
  const { label, name } = entry(node);
  return name ? [isolated(name), " (", isolated(label), ")"] : [isolated(label)];
}

function nodeLink(node) {
  return node in data.entries ? make("a", { href: `#node-${node}` }, ...caption(node)) : make("span", {}, ...caption(node));
}

function groupLink(position) {
  const [label, colour, parent] = data.groups[position];
  const swatch = make("i", {});
  swatch.style.background = colour;
  const link = make("a", { className: "group", href: `#group-${position}` }, swatch, isolated(label));
  return make("span", {}, link, parent ? ` (in\u00a0${parent})` : "");
}

function mainGroup(node) {
  return entry(node).groups.slice(0, 1).map(([position]) => groupLink(position));
}

// Whole matches come first, then those that start a text, and within each the better linked.
function search(typed) {
  index ??= Object.entries(data.entries).map(([node, [label, name, , links]]) => (
    { node, links, label, texts: [folded(label), folded(name ?? "")] }
  ));
  const wanted = folded(typed);
  const words = wanted.split(/\s+/);
  const rank = ({ label, texts }) => (
    (label === typed) + texts.includes(wanted) + texts.some((text) => text.startsWith(wanted))
  );
  return index
    .filter(({ texts }) => words.every((word) => texts.some((text) => text.includes(word))))
    .map((each) => ({ ...each, rank: rank(each) }))
    .sort((one, other) => other.rank - one.rank || other.links - one.links);
}

function showMatches() {
  const typed = input.value.trim();
  const all = typed ? search(typed) : [];
  matches.replaceChildren(...all.slice(0, MOST_MATCHES).map(({ node }) => (
    make("li", {}, nodeLink(node), data.twoMode ? `, a ${entry(node).side} ` : " ", ...mainGroup(node))
  )));
  found.textContent = all.length > MOST_MATCHES ? `The first ${MOST_MATCHES} of ${all.length.toLocaleString("en")} matches.`
    : typed && !all.length ? "No node on this page has that id or name." : "";
}

function confidenceText(confidence) {
  if (confidence === null) return "There is no second run to check its main group against.";
  const verdict = confidence >= data.sure ? "so that is safe to quote" : "so do not rely on it";
  return `Confidence ${confidence}%: that is the chance that a second run gives it the same main group, ${verdict}.`;
}

function amountCells(sent, received) {
  const text = (amount) => (amount === null ? "" : data.hasAmounts ? amount.toLocaleString("en", { maximumSignificantDigits: 6 }) : "yes");
  return (data.directed ? [sent, received] : data.hasAmounts ? [sent ?? received] : []).map((amount) => figure(text(amount)));
}

function pathRows([groups, ...shares]) {
  const times = data.times.slice(-shares.length);
  const titles = groups.map((position) => make("th", { className: "n" }, groupLink(position)));
  return [row(make("th", {}, "from"), ...titles), ...shares.map((each, at) => row(cell(make("time", {}, times[at])), ...each.map(bar)))];
}

function changeText(change) {
  if (!change) return ["It has no recent change that passed the test. The ups and downs below may be chance."];
  const [from, to, since] = change;
  return ["A change passed the test: since ", make("time", {}, since), ", it has moved from ", groupLink(from), " towards ", groupLink(to), "."];
}

function showNode(node) {
  const { side, links, confidence, groups } = entry(node);
  const detail = data.details[node];
  card.replaceChildren(document.getElementById("card").content.cloneNode(true));
  const part = (name) => card.querySelector(`[data-part=${name}]`);
  const fill = (name, within, children) => (children?.length ? part(name).querySelector(within).append(...children) : part(name).remove());

  card.querySelector("h3").append(...caption(node));
  part("facts").append(links ? `A ${side} with ${links.toLocaleString("en")} link${links > 1 ? "s" : ""}.` : `This ${side} has no link, so it is in no group.`);
  part("confidence").append(confidenceText(confidence));
  part("change").append(...changeText(data.changes[node]));
  part("brief").hidden = Boolean(detail) || !links;
  fill("groups", "table", groups.map(([position, percent]) => row(cell(groupLink(position)), bar(percent))));
  fill("partners", "tbody", detail?.partners.map(([other, sent, received]) => (
    row(cell(nodeLink(other)), cell(...mainGroup(other)), ...amountCells(sent, received))
  )));
  fill("path", "table", detail?.path && pathRows(detail.path));
  fill("likely", "ul", detail?.likely.map(([other, probability, reasons]) => (
    make("li", {}, nodeLink(other), `: ${probability}`, make("div", { className: "aside" }, isolated(reasons)))
  )));
  matches.replaceChildren();
  found.textContent = "";
  card.hidden = false;
  card.focus({ preventScroll: true });
  card.scrollIntoView();
}

function follow(hash) {
  const [, kind, position] = hash.match(/^#(node|group)-(\d+)$/) ?? [];
  if (kind === "node" && position in data.entries) showNode(position);
  const group = kind === "group" && document.getElementById(`group-${position}`);
  for (let fold = group; fold; fold = fold.parentElement.closest("details")) fold.open = true;
  if (group) group.scrollIntoView();
}

input.addEventListener("input", showMatches);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  showMatches();
  matches.querySelector("a")?.click();
});
addEventListener("hashchange", () => follow(location.hash));
// A link to where we are changes no hash.
addEventListener("click", ({ target }) => target.closest("a")?.hash === location.hash && follow(location.hash));
form.hidden = false;
follow(location.hash);
