// Which rows are on show: search results, or the set knobs and then the groups. Closed groups build no rows.

const MOST_RESULTS = 60
const MOST_OPEN = 16

function sections(view, query) {
  if (isAssignment(query)) return [h("p", {class: "hint"}, "Press Enter to apply this.")]
  const words = query.toLowerCase().split(/\s+/).filter((word) => word)
  return words.length ? results(view, words) : [setKnobs(view), groups(view)]
}

function results(view, words) {
  const text = (knob) => [knob.name, knob.group, knob.help, knob.choices, Object.entries(knob.options ?? {})].join(" ")
  const rank = (knob) => [knob.name, knob.label].some((name) => name.toLowerCase() === words.join("_")) ? 0
    : 1 + 4 * !mentions(knob.name, words) + 2 * !(knob.main || view.golden && knob.golden) + Boolean(knob.idle)
  const found = [...view.byName.values()].filter((knob) => mentions(text(knob), words)).sort((a, b) => rank(a) - rank(b))
  const more = found.length - MOST_RESULTS
  return [
    found.slice(0, MOST_RESULTS).map((knob) => knobRow(view, knob, "found", {explain: true, words})),
    more > 0 && h("p", {class: "hint"}, `${more} more. Add a word to narrow the search.`),
    !found.length && h("p", {class: "hint"}, "No knob matches. To set any variable, type NAME=value."),
  ]
}

// A set knob is listed on top and in its group. Its traps are explained once: where it was last edited.
function explainedIn(view, name) {
  const knob = view.byName.get(name)
  const inGroup = view.lastRow === `group/${name}` && inScope(view, knob) && isOpen(view, knob.group)
  return inGroup ? "group" : "top"
}

function setKnobs(view) {
  const {changed, inherited, preset} = view.state
  const resetAll = h("button", {class: "link", "data-focus": "reset-all", onclick: () => view.send({action: "reset_all"})}, "Reset all")
  const kinds = [
    ["changed", "Changed", changed, "What differs from the preset and your shell", resetAll],
    ["inherited", "From your shell", inherited, "Set in the shell that started Tilescope"],
    ["preset", "Starting preset", preset, "What every run of this toolchain starts from"],
  ]
  return kinds.filter(([, , names]) => names.length).map(([key, label, names, title, extra]) =>
    section(view, key, {label, title, extra, count: names.length, open: !view.flipped.has(key)}, () =>
      names.filter((name) => view.byName.has(name)).map((name) =>
        knobRow(view, view.byName.get(name), key, {explain: explainedIn(view, name) === "top"}))))
}

const inScope = (view, knob) => view.scope === "all" || !view.hasMain || knob[view.scope]

// The first group starts open, and so do the others where there are few knobs in all.
function isOpen(view, group) {
  const few = view.knobs.filter((knob) => inScope(view, knob)).length <= MOST_OPEN
  return view.flipped.has(`group/${group}`) !== (few || group === view.knobs[0].group)
}

function groups(view) {
  const members = new Map()
  for (const knob of view.knobs.filter((each) => inScope(view, each))) {
    members.set(knob.group, [...members.get(knob.group) ?? [], knob])
  }
  if (!members.size) return h("p", {class: "hint"}, "This toolchain has no catalogue. To set a variable, type NAME=value above.")
  return [...members].map(([label, knobs]) =>
    section(view, `group/${label}`, {label, count: knobs.length, open: isOpen(view, label)}, () =>
      knobs.map((knob) => knobRow(view, knob, "group", {explain: explainedIn(view, knob.name) === "group"}))))
}

function section(view, key, {label, title, extra, count, open}, rows) {
  return h("div", {class: "section", role: "group", "aria-label": label},
    h("div", {class: "head"},
      h("button", {class: "heading", "aria-expanded": String(open), "data-focus": `section/${key}`, title,
                   onclick: () => view.flip(view.flipped, key)}, label, h("span", {class: "count"}, String(count))),
      extra),
    open && rows())
}
