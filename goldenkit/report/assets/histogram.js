// The histogram of a picture. `Histogram` in results.py describes the data.

const MOST_EDGE_LABELS = 5, FEWEST_BINS = 12;

/** Empty bins on both sides, so that a lone bar does not fill the figure. */
function padded({ start, step, right, wrong }) {
  const spare = right.length > 2 ? Math.max(0, Math.ceil((FEWEST_BINS + 2 - right.length) / 2)) : 0;
  const empty = Array(spare).fill(0);
  const pad = (counts) => [counts[0], ...empty, ...counts.slice(1, -1), ...empty, counts.at(-1)];
  return { start: start - spare * step, step, right: pad(right), wrong: pad(wrong) };
}

function histogram(data, words) {
  const { start, step, right, wrong } = padded(data);
  const last = right.length - 1, edge = (bin) => sizeText(10 ** (start + (bin - 1) * step));
  // Logarithmic, or a few wrong elements would vanish beside millions of right ones.
  const height = (count) => `${(100 * Math.log(2 * count)) / Math.log(2 * Math.max(...right, ...wrong))}%`;
  const bar = (kind, count) => {
    const element = make(`i.${kind}`);
    element.style.height = height(count);
    return count && element;
  };
  const perDecade = Math.max(1, 1 / step), every = perDecade * Math.ceil((last - 1) / perDecade / MOST_EDGE_LABELS);
  const bins = right.map((_, bin) => {
    const end = bin === 0 ? ["zero", "0", "No difference"] : bin === last && ["infinite", "NaN, Inf", "NaN or Inf"];
    if (end && !right[bin] && !wrong[bin]) return null;
    const label = end ? make("span", end[1]) : (Math.round(start / step) + bin - 1) % every === 0 && make("span", edge(bin));
    const element = make(end ? `div.bin.${end[0]}` : "div.bin", bar("right", right[bin]), bar("wrong", wrong[bin]), label);
    const title = end ? end[2] : `Off by ${edge(bin)} to ${edge(bin + 1)}`;
    const counts = [[words.wrong, countText(wrong[bin])], [words.right, countText(right[bin])]];
    onPointing(element, ({ clientX, clientY }) => showTip(element, clientX, clientY, title, counts), () => hideTip(element));
    return element;
  });
  const caption = make("figcaption", make("b", "How far"), make("span.soft", `elements by absolute ${words.error}, log scales`));
  return make("figure.histogram", caption, make("div.bars", bins));
}
