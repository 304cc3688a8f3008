// The filter of a saved report's table. It follows views/kit/filtering.py, which supplies `table`.
class Complaint extends Error {}

function rowFilter(table) {
  const pattern = (name, end = "") => new RegExp(`^(?:${table.patterns[name]})${end}`);
  const SIGN = pattern("sign"), WORD = pattern("word"), UNKNOWN_COLUMN = pattern("unknownColumn");
  const QUANTITY = pattern("quantity"), WHOLE_QUANTITY = pattern("quantity", "$");
  const PART_OF_A_NUMBER = pattern("partOfANumber", "$"), ANY_SIGN = new RegExp(table.patterns.sign);
  const ORDERS = {"<": (a, b) => a < b, ">": (a, b) => a > b};

  const folded = (text) =>
    [...text.toLowerCase()].map((letter) => table.respelt[letter] ?? letter).join("").trim().split(/\s+/).join(" ");
  const amount = (digits) => Number(digits.replaceAll(",", "").replace("inf", "Infinity"));
  const everyRow = (value) => Array(table.rows).fill(value);
  const rowsOf = (cells, met) => cells.codes.map((code) => code >= 0 && met[code]);
  const either = (one, other) => one.map((met, row) => met || other[row]);

  const columns = new Map(Object.entries(table.cells).map(([name, cells]) =>
    [name, {...cells, name, shown: cells.labels.map(folded), numbers: cells.numbers.map(amount)}]));
  const onShow = table.onShow.map((name) => columns.get(name));
  const names = new Map(table.names);

  function firstWord(text) {
    const found = WORD.exec(text);
    return [found[2] ?? found[1], text.slice(found[0].length)];
  }

  // As `is_within` of model/module_paths.py.
  function within(glob) {
    const literal = (letter) => `\\u{${letter.codePointAt(0).toString(16)}}`;
    const range = (found, from, to) => !to ? literal(from) : from <= to ? `${literal(from)}-${literal(to)}` : "";
    const source = glob.replace(/\[(!?)(\][^\]]*|[^\]]+)\]|\*+|[^]/gu, (found, not, set) =>
      set ? `[${not && "^"}${set.replace(/([^])(?:-([^]))?/gu, range)}]` : found[0] === "*" ? ".*" : found === "?" ? "." : literal(found));
    const matcher = new RegExp(`^${source}(?:\\..*)?$`, "su");
    return (path) => path !== "" && (matcher.test(`${path}.`) || matcher.test(`.${path}.`));
  }

  function showing(text) {
    const inColumn = (cells) => rowsOf(cells, cells.shown.map((shown) => shown === text));
    return onShow.filter((cells) => !cells.isNumeric).map(inColumn).reduce(either, everyRow(false));
  }

  function comparisonAt(text) {
    for (const name of names.keys()) {
      const sign = text.startsWith(name) && SIGN.exec(text.slice(name.length));
      if (sign) return [name, sign[1], text.slice(name.length + sign[0].length)];
    }
  }

  function find(text) {
    const [word, rest] = firstWord(text);
    const holds = (held) => held !== "true" && held !== "false" && held.includes(word);
    const inColumn = (cells) => rowsOf(cells, cells.shown.map((shown, at) => shown.includes(word) || holds(cells.held[at])));
    const searched = onShow.filter((cells) => !cells.isNumeric || PART_OF_A_NUMBER.test(word));
    const met = searched.map(inColumn).reduce(either, everyRow(false));
    if (met.includes(true)) return [met, rest];
    if (word.includes("*")) {
      const texts = onShow.filter((cells) => !cells.isNumeric);
      const matched = texts.map((cells) => rowsOf(cells, cells.shown.map(within(word)))).reduce(either, met);
      if (matched.includes(true)) return [matched, rest];
    }
    const unknown = UNKNOWN_COLUMN.exec(text);
    if (!unknown) throw new Complaint(`No cell ${word.includes("*") ? "matches" : "holds"} “${word}”.`);
    throw new Complaint(unknown[1] ? `No column is called ${unknown[1]}.` : "Name a column before the sign, as in error>5%.");
  }

  function compare(name, sign, text) {
    const meant = names.get(name);
    if (meant.length > 1) throw new Complaint(`Several columns are called ${name}. Use ${meant.join(" or ")}.`);
    const cells = columns.get(meant[0]);
    if (!text) return [everyRow(true), ""];
    if (cells.codes.every((code) => code < 0)) throw new Complaint(`No row has a value for ${name}.`);
    const isOrder = sign[0] in ORDERS, quantity = QUANTITY.exec(text);
    if (quantity && (cells.isNumeric || isOrder) && cells.numbers.length) {
      return [byNumber(name, cells, sign, quantity), text.slice(quantity[0].length)];
    }
    if (isOrder && !cells.isNumeric) throw new Complaint(`${sign} compares numbers, and ${name} holds text. Use = or !=.`);
    if (isOrder) throw new Complaint(`${sign} compares numbers, as in error>5% or time<2 ms.`);
    return byText(name, cells, sign, text);
  }

  function byNumber(name, cells, sign, [, digits, unit]) {
    const number = amount(digits);
    if (unit === "%" && Object.hasOwn(table.shares, cells.name)) cells = columns.get(table.shares[cells.name]);
    const units = Object.keys(cells.units).join(", ");
    if (unit && !(unit in cells.units)) {
      throw new Complaint(`${name} is not in ${unit}. ${units ? `Use ${units}.` : "Give a plain number."}`);
    }
    if (!unit && number && Number.isFinite(number) && name !== folded(cells.name) && cells.needsUnit) {
      throw new Complaint(`Give ${name} a unit: ${units}.`);
    }
    const scaled = (value, its) => value * (cells.units[its] ?? 1), limit = scaled(number, unit);
    const met = cells.numbers.map((value, at) => {
      const shown = WHOLE_QUANTITY.exec(cells.shown[at]);
      const equals = value === limit || (shown !== null && scaled(amount(shown[1]), shown[2]) === limit);
      return sign === "!=" ? !equals : (sign.includes("=") && equals) || (ORDERS[sign[0]]?.(value, limit) ?? false);
    });
    return rowsOf(cells, met);
  }

  function byText(name, cells, sign, text) {
    const fitting = [...cells.shown, ...cells.held].filter((each) => each && `${text} `.startsWith(`${each} `));
    let [value, rest] = firstWord(text);
    if (fitting.length) {
      value = fitting.reduce((one, other) => other.length > one.length ? other : one);
      rest = text.slice(value.length);
    }
    let met = cells.shown.map((shown, at) => value !== "" && (shown === value || cells.held[at] === value));
    if (!met.includes(true) && value.includes("*")) met = cells.shown.map(within(value));
    const isWhole = text.startsWith('"') || !rest || comparisonAt(rest.trimStart());
    if (!met.includes(true) && !(sign === "!=" && isWhole)) {
      const labels = [...new Set(cells.labels)].filter(Boolean), more = labels.length - table.listed;
      const listed = labels.slice(0, table.listed).join(", ") + (more > 0 ? ` and ${more.toLocaleString("en")} more` : "");
      throw new Complaint(`No row has ${name}=${value}. Its values: ${listed}.`);
    }
    return [rowsOf(cells, sign === "!=" ? met.map((each) => !each) : met), rest];
  }

  // Whether each row meets every term. Throws a Complaint for a term that cannot mean anything here.
  return (query) => {
    let rest = folded(query), kept = everyRow(true);
    const pasted = ANY_SIGN.test(rest) ? showing(rest) : [];
    if (pasted.includes(true)) return pasted;
    while (rest && table.rows) {
      const start = comparisonAt(rest);
      const [met, after] = start ? compare(...start) : find(rest);
      kept = kept.map((each, row) => each && met[row]);
      rest = after.trimStart();
    }
    return kept;
  };
}
