// All that is known of one case.

const NO_MAP = "This report had no room for more heat maps. Report on this case alone to see its map.";

let heatMaps = [];

function drawHeatMaps() {
  for (const map of heatMaps) map.draw();
}

/** Without a case, it says why there is none. */
function showDetail(testCase, absence) {
  const detail = byId("detail");
  heatMaps = [];
  hideTip();
  detail.replaceChildren();
  detail.scrollTop = 0;
  if (!testCase) return detail.append(make("p.soft", absence));
  const { id, status, statusText, changeText, marginText, kernels, findings, notes, outputs, printed, rerun } = testCase;
  const badges = [statusText, changeText].map((text) => text && make("span.badge", text));
  const remarks = [marginText, ...notes].filter(Boolean).join(" · ");
  const drawn = allOutputs(testCase).some((output) => output.pictures.some((picture) => picture.planes.length));
  const sections = [
    make(`div.heading.${status}`, make("h2", id), badges, make("span.soft", remarks)),
    kernels && make("p.kernels", make("span.soft", "Launches "), make("code", kernels)),
    ...findings.flatMap((finding) => [
      findingSection(finding, status === "pass" ? "error" : status, drawn),
      ...finding.outputs.map(outputSection),
    ]),
    rerun && copyable(rerun, make("code", commandParts(rerun)), make("span.soft", "Rerun")),
    ...outputs.map(outputSection),
    printed && make("section.output", make("h3", "Printed"), make("pre", printed)),
  ];
  for (const section of sections) if (section) detail.append(section);
  drawHeatMaps();
}

const allOutputs = ({ findings, outputs }) => [...findings.flatMap((finding) => finding.outputs), ...outputs];

function findingSection({ kind, lead, clauses, details, code, hasTextMap }, tone, drawn) {
  // The heat map shows the same and more, so it gets the room.
  const text = hasTextMap && drawn ? make("details", make("summary", "As text"), make("pre", details)) : details && make("pre", details);
  const pieces = code.map(([caption, lines]) => [caption && make("p.soft", caption), copyable(lines, make("pre", lines))]);
  return make(
    `section.finding.${tone}`,
    make("p", make("b.kind", kind), lead),
    clauses.length && definitions(clauses),
    code.length ? pieces : text,
  );
}

/** A line breaks between these, and so neither at an option's hyphens nor between an option and its value. */
function commandParts(command) {
  return command.match(/--?[\w-]+ [^-\s]\S*|\S+|\s+/g).map((part) => (part.trim() ? make("span", part) : part));
}

function copyable(text, code, label) {
  const copy = button("button", async () => {
    getSelection().selectAllChildren(code);
    // Pages served over plain HTTP have no clipboard.
    const copied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    copy.textContent = copied ? "Copied" : "Selected";
  }, "Copy");
  return make("div.command", label, code, copy);
}

function outputSection({ name, facts, axes, rules, counts, pictures }) {
  const figures = Object.entries(counts).map(([against, text]) => [
    make("p.counts", text),
    ...pictures.filter((picture) => picture.against === against).map((picture) => pictureSection(picture, axes)),
  ]);
  const heading = make("div.heading", make("h3", name), make("span.soft", facts));
  return make("section.output", heading, rules.length && definitions(rules), figures);
}

function pictureSection(picture, axes) {
  const words = WORDS[picture.against];
  const map = picture.planes.length && new HeatMap(picture, axes, words);
  if (map) heatMaps.push(map);
  const figure = map ? map.element : make("p.heatmap.soft", NO_MAP);
  return make("div.picture", picture.field && make("h4", picture.field), figure, histogram(picture.histogram, words));
}

/** What `showDetail` says of a case, without the cost of building it. */
function detailText(testCase) {
  const { id, statusText, changeText, marginText, kernels, findings, notes, printed, rerun } = testCase;
  const said = findings.map(({ kind, lead, clauses, details }) => [kind, lead, clauses.map((clause) => clause.join(": ")), details]);
  const shown = allOutputs(testCase).map(({ name, facts, axes, rules, counts, pictures }) => [
    name,
    facts,
    rules,
    Object.values(counts),
    pictures.map((picture) => pictureText(picture, axes, WORDS[picture.against])),
  ]);
  const sections = [kernels && ["Launches", kernels], printed && ["Printed", printed], rerun && ["Rerun", rerun]];
  return [id, statusText, changeText, [marginText, ...notes].join(" · "), said, shown, sections].flat(Infinity).join("\n");
}

function pictureText(picture, axes, words) {
  if (!picture.planes.length) return [picture.field, NO_MAP];
  const geometry = new Geometry(picture, axes), choices = picture.planes.length < 2 ? [] : picture.planes;
  return [picture.field, captionText(picture, geometry, words), choices.map(({ index }) => geometry.sliceText(index))];
}
