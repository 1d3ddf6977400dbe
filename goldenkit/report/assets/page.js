// The list of cases, its filters, the keys and the theme.

const ROWS_AT_ONCE = 200;
const THEME_KEY = "goldenkit-theme";
const MARKS = { fail: "✕", error: "!", pass: "✓", skip: "–" };

const cases = JSON.parse(byId("cases").textContent);
const chips = [...document.querySelectorAll("[data-filter]")];
const list = byId("list"), rows = new Map();
const more = Object.assign(button("button", () => addRows(rows.size + ROWS_AT_ONCE), "Show more"), { id: "more" });
let matching = [], current = null, lastOpen = null, isFiltering = false;

// Few keyboards have the × of "16×16".
const folded = (text) => text.toLowerCase().replaceAll("×", "x");
const searchText = (testCase) => (testCase.searchText ??= folded(`${rowRemark(testCase)}\n${detailText(testCase)}`));

function rowRemark({ statusText, changeText, kinds, marginText }) {
  return [changeText, kinds.join(", ") || marginText].filter(Boolean).join(" · ") || statusText;
}

function applyFilters() {
  const words = folded(byId("search").value).split(/\s+/).filter(Boolean), kind = byId("kind").value;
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
}

function onFilter() {
  applyFilters();
  select(matching.includes(lastOpen) ? lastOpen : matching[0]);
  // All the letters of one search make one step of the history.
  isFiltering = nameInAddress(isFiltering) || isFiltering;
}

function addRows(upTo) {
  for (const testCase of matching.slice(rows.size, upTo)) {
    const { id, status, statusText } = testCase, remark = rowRemark(testCase);
    const mark = Object.assign(make("span.mark", MARKS[status]), { role: "img", ariaLabel: statusText });
    const open = () => {
      visit(testCase);
      revealDetail();
    };
    const row = button(`button.row.${status}`, open, mark, make("span.name", id), make("span.soft", remark));
    rows.set(testCase, Object.assign(row, { title: id, tabIndex: -1 }));
    more.before(row);
  }
  more.hidden = rows.size === matching.length;
}

function select(testCase, absence = "No case matches.") {
  if (rows.has(current)) Object.assign(rows.get(current), { ariaCurrent: null, tabIndex: -1 });
  current = testCase;
  if (testCase) {
    lastOpen = testCase;
    addRows(matching.indexOf(testCase) + 1);
    Object.assign(rows.get(testCase), { ariaCurrent: true, tabIndex: 0 }).scrollIntoView({ block: "nearest" });
  }
  showDetail(testCase, absence);
}

/** The address always leads to what is open, so that it can be passed on. It tells whether it added a step to the history. */
function nameInAddress(inPlace) {
  const named = idInAddress(), wanted = current?.id ?? "";
  if (named === wanted) return false;
  // An address that names no case leads to the first, so naming that one is no step.
  const isStep = !inPlace && (named || current !== cases[0]);
  history[isStep ? "pushState" : "replaceState"](null, "", current ? `#${encodeURIComponent(wanted)}` : location.href.split("#")[0]);
  return isStep;
}

/** On a narrow screen, the case lies below the list. */
function revealDetail() {
  if (byId("detail").offsetTop > list.offsetTop) byId("detail").scrollIntoView();
}

function visit(testCase) {
  select(testCase);
  rows.get(testCase).focus();
  nameInAddress(false);
  isFiltering = false;
}

function idInAddress() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return location.hash.slice(1);
  }
}

function followAddress() {
  isFiltering = false;
  const id = idInAddress(), wanted = id ? cases.find((testCase) => testCase.id === id) : cases[0];
  if (!wanted) return select(undefined, id ? `This report has no case ${id}. Choose one from the list.` : undefined);
  if (!matching.includes(wanted)) {
    byId("search").value = byId("kind").value = "";
    for (const chip of chips) chip.ariaPressed = false;
    applyFilters();
  }
  select(wanted);
  if (id) revealDetail();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const typing = event.target.matches("input");
  if (event.key === "Escape") hideTip();
  const arrows = event.target.closest("nav") && !event.target.matches("select") ? { ArrowDown: 1, ArrowUp: -1 } : {};
  const step = { ...arrows, ...(typing ? { Enter: 0 } : { j: 1, k: -1 }) }[event.key];
  const next = matching[matching.indexOf(current) + step];
  if (next) visit(next);
  else if (event.key === "/" && !typing) byId("search").focus();
  else if (event.key === "Escape" && typing) rows.has(current) ? rows.get(current).focus() : event.target.blur();
  else return;
  event.preventDefault();
}

const systemDark = matchMedia("(prefers-color-scheme: dark)");
const isDark = () => (document.documentElement.dataset.theme ?? (systemDark.matches ? "dark" : "light")) === "dark";

/** A sandboxed page has no storage, and forgets the theme. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function applyTheme() {
  byId("theme").textContent = isDark() ? "Light" : "Dark";
  drawHeatMaps();
}

byId("theme").onclick = () => {
  document.documentElement.dataset.theme = isDark() ? "light" : "dark";
  withStorage((storage) => storage.setItem(THEME_KEY, document.documentElement.dataset.theme));
  applyTheme();
};
const keptTheme = withStorage((storage) => storage.getItem(THEME_KEY));
if (keptTheme) document.documentElement.dataset.theme = keptTheme;
systemDark.onchange = applyTheme;
byId("search").oninput = byId("kind").onchange = onFilter;
for (const chip of chips) {
  chip.onclick = () => {
    chip.ariaPressed = chip.ariaPressed !== "true";
    onFilter();
  };
}
new IntersectionObserver((entries) => entries.at(-1).isIntersecting && more.click(), { root: list }).observe(more);
addEventListener("keydown", onKey);
addEventListener("resize", drawHeatMaps);
addEventListener("hashchange", followAddress);
addEventListener("scroll", hideTipIfLeftBehind, true);
addEventListener("pointerdown", () => hideTip(), true);

byId("app").hidden = byId("theme").hidden = false;
applyTheme();
applyFilters();
followAddress();
