// All that is known of one case.

let heatMaps = [];

function drawHeatMaps() {
  for (const map of heatMaps) map.draw();
}

function showDetail(testCase) {
  const detail = byId("detail");
  heatMaps = [];
  hideTip();
  detail.replaceChildren();
  detail.scrollTop = 0;
  if (!testCase) return detail.append(make("p.soft", "No case matches."));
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

function outputSection({ name, type, rule, compared, wrong, pictures }) {
  const facts = `${type} · rule ${rule} · ${countText(wrong)} of ${countText(compared)} wrong`;
  return make("section.output", make("div.heading", make("h3", name), make("span.soft", facts)), pictures.map(pictureSection));
}

function pictureSection(picture) {
  const map = picture.planes.length && new HeatMap(picture);
  if (map) heatMaps.push(map);
  const absent = "This report had no room for more heat maps. Report on this case alone to see its map.";
  const figure = map ? map.element : make("p.heatmap.soft", absent);
  return make("div.picture", picture.field && make("h4", picture.field), figure, histogram(picture.histogram));
}
