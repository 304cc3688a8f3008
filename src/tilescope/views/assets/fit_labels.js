// The body of a Bokeh transform, given `plot`, `source`, `font` and the labels `xs`.
// Labels are cut here, since only the browser knows how large a cell is and which font it has.
if (plot.properties.inner_width.is_unset || plot.properties.inner_height.is_unset) return xs;
const LINE_PX = 13;
const across = plot.inner_width / Math.abs(plot.x_range.end - plot.x_range.start);
const down = plot.inner_height / Math.abs(plot.y_range.end - plot.y_range.start);
const pen = Object.assign(document.createElement("canvas").getContext("2d"), {font});

function fit(text, room, lines) {
  const fits = (line) => pen.measureText(line).width <= room;
  const longest = (make, most, least) => {
    for (let kept = most; kept >= least; kept--) if (fits(make(kept))) return make(kept);
  };
  const cut = (line) => fits(line) ? line : longest((kept) => {
    const head = Math.ceil(0.6 * kept);
    return `${line.slice(0, head)}…${line.slice(line.length - kept + head)}`;
  }, line.length - 1, 4);

  if (text.length === 1 || fits(text)) return text;
  // In a name such as layernorm_38.dc.multiply.4, the first number tells the op from its like.
  const [, word, number, part] = text.match(/^(.+?)_(\d+)(?:(?:\.dc)?[._]+(.+))?$/) ?? [];
  if (!word) return cut(text);
  const stem = `${word}_${number}`;
  const short = longest((kept) => `${word.slice(0, kept)}…${number}`, word.length - 1, 2);
  if (part && lines > 1) return [fits(stem) ? stem : short, cut(part.split(".dc.").at(-1))].join("\n").trim();
  // In a name from ONNX, such as layer_0_query_MatMul, many ops share the stem and the next word tells them apart.
  const role = word !== "buffer" && text.slice(stem.length).match(/^_([A-Za-z][A-Za-z\d]*)/)?.[1];
  if (role) return cut(`${number}_${role}`);
  const steps = part?.split(".") ?? [];
  return longest((kept) => `${stem}…${steps.slice(-kept).join(".")}`, steps.length, 1)
    || (fits(stem) ? stem : short);
}

return Array.from(xs, (text, i) => {
  const height = source.data.height[i] * down;
  if (height < 9) return null;
  return fit(text, source.data.width[i] * across * 0.96 - 4, Math.floor((height - 3) / LINE_PX))
    || (text.startsWith("▲") ? "▲" : null);
});
