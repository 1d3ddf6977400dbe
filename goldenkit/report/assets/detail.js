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
  const { id, status, statusText, changeText, marginText, findings, notes, outputs, printed, rerun } = testCase;
  const badges = [statusText, changeText].map((text) => text && make("span.badge", text));
  const remarks = [marginText, ...notes].filter(Boolean).join(" · ");
  const drawn = outputs.some((output) => output.pictures.some((picture) => picture.planes.length));
  const sections = [
    make(`div.heading.${status}`, make("h2", id), badges, make("span.soft", remarks)),
    ...findings.map((finding) => findingSection(finding, status === "pass" ? "error" : status, drawn)),
    rerun && commandSection(rerun),
    ...outputs.map(outputSection),
    printed && make("section.output", make("h3", "Printed"), make("pre", printed)),
  ];
  for (const section of sections) if (section) detail.append(section);
  drawHeatMaps();
}

function findingSection({ kind, lead, clauses, details, hasTextMap }, tone, drawn) {
  // The heat map shows the same and more, so it gets the room.
  const folded = hasTextMap && drawn;
  return make(
    `section.finding.${tone}`,
    make("p", make("b.kind", kind), lead),
    clauses.length && definitions(clauses),
    folded ? make("details", make("summary", "As text"), make("pre", details)) : details && make("pre", details),
  );
}

function commandSection(command) {
  const code = make("code", command);
  const copy = button("button", async () => {
    getSelection().selectAllChildren(code);
    // Pages served over plain HTTP have no clipboard.
    const copied = await navigator.clipboard?.writeText(command).then(() => true, () => false);
    copy.textContent = copied ? "Copied" : "Selected";
  }, "Copy");
  return make("div.command", make("span.soft", "Rerun"), code, copy);
}

function outputSection({ name, facts, axes, counts, pictures }) {
  const figures = Object.entries(counts).map(([against, text]) => [
    make("p.counts", text),
    ...pictures.filter((picture) => picture.against === against).map((picture) => pictureSection(picture, axes)),
  ]);
  return make("section.output", make("div.heading", make("h3", name), make("span.soft", facts)), figures);
}

function pictureSection(picture, axes) {
  const words = WORDS[picture.against];
  const map = picture.planes.length && new HeatMap(picture, axes, words);
  if (map) heatMaps.push(map);
  const figure = map ? map.element : make("p.heatmap.soft", NO_MAP);
  return make("div.picture", picture.field && make("h4", picture.field), figure, histogram(picture.histogram, words));
}

/** What `showDetail` says of a case, without the cost of building it. */
function detailText({ id, statusText, changeText, marginText, findings, notes, outputs, printed, rerun }) {
  const said = findings.map(({ kind, lead, clauses, details }) => [kind, lead, clauses.map((clause) => clause.join(": ")), details]);
  const shown = outputs.map(({ name, facts, axes, counts, pictures }) => [
    name,
    facts,
    Object.values(counts),
    pictures.map((picture) => pictureText(picture, axes, WORDS[picture.against])),
  ]);
  const sections = [printed && ["Printed", printed], rerun && ["Rerun", rerun]];
  return [id, statusText, changeText, marginText, said, notes, shown, sections].flat(Infinity).join("\n");
}

function pictureText(picture, axes, words) {
  if (!picture.planes.length) return [picture.field, NO_MAP];
  const geometry = new Geometry(picture, axes), choices = picture.planes.length < 2 ? [] : picture.planes;
  return [picture.field, captionText(picture, geometry, words), choices.map(({ index }) => geometry.sliceText(index))];
}
