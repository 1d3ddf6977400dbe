// The list of cases, its filters, the keys and the theme.

const ROWS_AT_ONCE = 200;
const MARKS = { fail: "✕", error: "!", pass: "✓", skip: "–" };

const cases = JSON.parse(byId("cases").textContent);
const chips = [...document.querySelectorAll("[data-filter]")];
const list = byId("list"), rows = new Map();
const more = Object.assign(button("button", () => addRows(rows.size + ROWS_AT_ONCE), "Show more"), { id: "more" });
let matching = [], current = null;

function searchText(testCase) {
  const { id, changeText, findings, notes, outputs } = testCase;
  const said = findings.flatMap(({ kind, lead, clauses }) => [kind, lead, ...clauses.flat()]);
  const types = outputs.map((output) => output.type);
  return (testCase.searchText ??= [id, changeText, said, notes, types].flat().join("\n").toLowerCase());
}

function applyFilters() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean), kind = byId("kind").value;
  const pressed = chips.filter((chip) => chip.ariaPressed === "true");
  // Chips of one filter widen the choice; chips of different filters narrow it.
  const chosen = (testCase, filter) =>
    pressed.some((chip) => chip.dataset.filter === filter && chip.value === testCase[filter]);
  matching = cases.filter(
    (testCase) =>
      pressed.every((chip) => chosen(testCase, chip.dataset.filter)) &&
      (!kind || testCase.kinds.includes(kind)) &&
      words.every((word) => searchText(testCase).includes(word)),
  );
  const all = `${countText(cases.length)} ${cases.length === 1 ? "case" : "cases"}`;
  byId("count").textContent = matching.length < cases.length ? `${countText(matching.length)} of ${all}` : all;
  rows.clear();
  list.replaceChildren(more);
  addRows(ROWS_AT_ONCE);
  select(matching[0]);
}

function addRows(upTo) {
  for (const testCase of matching.slice(rows.size, upTo)) {
    const { id, status, statusText, changeText, kinds, marginText } = testCase;
    const remark = [changeText, kinds.join(", ") || marginText].filter(Boolean).join(" · ") || statusText;
    const mark = Object.assign(make("span.mark", MARKS[status]), { role: "img", ariaLabel: statusText });
    const row = button(`button.row.${status}`, () => visit(testCase), mark, make("span.name", id), make("span.soft", remark));
    rows.set(testCase, Object.assign(row, { title: id, tabIndex: -1 }));
    more.before(row);
  }
  more.hidden = rows.size === matching.length;
}

function select(testCase) {
  if (rows.has(current)) Object.assign(rows.get(current), { ariaCurrent: null, tabIndex: -1 });
  current = testCase;
  if (testCase) {
    addRows(matching.indexOf(testCase) + 1);
    Object.assign(rows.get(testCase), { ariaCurrent: true, tabIndex: 0 }).scrollIntoView({ block: "nearest" });
  }
  showDetail(testCase);
}

/** The address then names the case, so that it can be passed on. */
function visit(testCase) {
  select(testCase);
  rows.get(testCase).focus();
  history.replaceState(null, "", `#${encodeURIComponent(testCase.id)}`);
}

function followAddress() {
  const wanted = cases.find((testCase) => `#${encodeURIComponent(testCase.id)}` === location.hash);
  if (!wanted) return;
  if (!matching.includes(wanted)) {
    byId("search").value = byId("kind").value = "";
    for (const chip of chips) chip.ariaPressed = false;
    applyFilters();
  }
  select(wanted);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
  const typing = event.target.matches("input");
  const arrows = event.target.closest("nav") ? { ArrowDown: 1, ArrowUp: -1 } : {};
  const step = { ...arrows, ...(typing ? { Enter: 0 } : { j: 1, k: -1 }) }[event.key];
  const next = matching[matching.indexOf(current) + step];
  if (next) visit(next);
  else if (event.key === "/" && !typing) byId("search").focus();
  else return;
  event.preventDefault();
}

const systemDark = matchMedia("(prefers-color-scheme: dark)");
const isDark = () => (document.documentElement.dataset.theme ?? (systemDark.matches ? "dark" : "light")) === "dark";

function applyTheme() {
  byId("theme").textContent = isDark() ? "Light" : "Dark";
  drawHeatMaps();
}

byId("theme").onclick = () => {
  document.documentElement.dataset.theme = isDark() ? "light" : "dark";
  applyTheme();
};
systemDark.onchange = applyTheme;
byId("search").oninput = byId("kind").onchange = applyFilters;
for (const chip of chips) {
  chip.onclick = () => {
    chip.ariaPressed = chip.ariaPressed !== "true";
    applyFilters();
  };
}
new IntersectionObserver((entries) => entries.at(-1).isIntersecting && more.click(), { root: list }).observe(more);
addEventListener("keydown", onKey);
addEventListener("resize", drawHeatMaps);
addEventListener("hashchange", followAddress);
addEventListener("scroll", hideTip, true);

byId("app").hidden = byId("theme").hidden = false;
applyTheme();
applyFilters();
followAddress();
