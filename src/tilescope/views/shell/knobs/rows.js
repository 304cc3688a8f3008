// One knob's row. `view` holds the state from Python, what is open in this browser, and `send`.

const FAMILY = "<n>"
const MOST_INLINE_CHARACTERS = 13

function knobRow(view, knob, section, {explain, words = []}) {
  const key = `${section}/${knob.name}`
  const {state} = view
  const value = view.values.get(knob.name)
  const changed = state.changed.includes(knob.name)
  const problems = state.problems.filter((problem) => problem.knob === knob.name)
  const open = view.open.has(key)
  const toggle = () => view.flip(view.open, key)
  const set = (changes) => view.send({action: "change", changes}, key)
  const base = state.base[knob.name]
  const ignored = view.golden && !knob.golden
  const listOpen = knob.type === "options" && (open || words.length > 0)
  return h("div", {class: `knob ${changed ? "changed" : ""} ${knob.idle || ignored ? "idle" : ""}`, "data-row": key},
    h("div", {class: "line"},
      h("span", {class: "mark"}, knob.golden && view.golden && goldenMark()),
      h("button", {class: "name", "data-focus": `${key}/name`, "aria-expanded": String(open),
                   title: shown([knob.name, knob.help, whyIgnored(view, knob)]).join("\n"), onclick: toggle}, breakable(knob.label)),
      !explain && problems.length > 0 && glyph(problems[0].level),
      control(view, knob, value, {"aria-label": knob.name, "data-focus": key}, set, toggle),
      changed
        ? h("button", {class: "icon", "data-focus": `${key}/reset`, "aria-label": `Reset ${knob.name}`,
                       title: base == null ? "Reset" : `Reset to ${base}`,
                       onclick: () => view.send({action: "reset", name: knob.name}, key)}, "↺")
        : section === "inherited"
          ? h("button", {class: "icon", "aria-label": `Unset ${knob.name}`, title: "Unset it for runs from here",
                         onclick: () => set({[knob.name]: null})}, "×")
          : h("span", {class: "icon"})),
    open ? details(view, knob, value) : words.length > 0 && h("p", {class: "help brief"}, whyIgnored(view, knob) || knob.help),
    listOpen && tickList(knob, value, key, open ? [] : words, set),
    explain && problems.map((problem) => trap(problem, key, set)))
}

const whyIgnored = (view, knob) =>
  view.golden && !knob.golden && `Cannot act here: ${knob.whyNotGolden ?? "the golden device does not read it"}.`

const goldenMark = () =>
  h("span", {class: "golden", role: "img", "aria-label": "acts on the golden device", title: "Acts on the golden device"}, "◆")

function control(view, knob, value, common, set, toggle) {
  const put = (text) => set({[knob.name]: text})
  const on = value === undefined ? Boolean(knob.onByDefault) : view.state.on.includes(knob.name)
  if (knob.name.endsWith(FAMILY)) {
    const add = ({target}) => /^\d+$/.test(target.value) && set({[knob.name.replace(FAMILY, target.value)]: knob.default ?? ""})
    return h("input", {...common, class: "field", inputmode: "numeric", placeholder: "add n", onchange: add})
  }
  if (knob.threeWay) {
    const chosen = value === undefined ? undefined : on ? "on" : "off"
    return menu(common, ["on", "off"], chosen, "auto", (text) => put(text && text === "on"))
  }
  if (knob.type === "bool") {
    return h("input", {...common, type: "checkbox", role: "switch", class: "switch", checked: on,
                       onchange: ({target}) => put(target.checked)})
  }
  if (knob.type === "options") {
    const count = ticked(value).size
    return h("button", {...common, class: `field ${count ? "" : "unset"}`, onclick: toggle},
      `${count} of ${Object.keys(knob.options ?? {}).length} ticked`)
  }
  if (knob.choices) return menu(common, knob.choices, value, knob.default ?? "unset", put)
  return h("input", {...common, class: `field ${(value ?? knob.default)?.length > MOST_INLINE_CHARACTERS ? "wide" : ""}`,
                     value: value ?? "", spellcheck: "false", autocomplete: "off", title: value,
                     placeholder: value === "" ? "empty" : knob.default ?? "unset",
                     onchange: ({target}) => put(target.value.trim() || null)})
}

function menu(common, choices, value, fallback, put) {
  const texts = value === undefined || choices.includes(value) ? choices : [...choices, value]
  const select = h("select", {...common, title: value, class: `field ${value === undefined ? "unset" : ""}`,
                              onchange: () => put(texts[select.selectedIndex - 1] ?? null)},
    h("optgroup", {label: "Unset, which means"}, h("option", {value: ""}, fallback)),
    h("optgroup", {label: "Set to"}, texts.map((text) => h("option", {value: text}, text || "(empty)"))))
  select.selectedIndex = texts.indexOf(value) + 1
  return select
}

function details(view, knob, value) {
  const fallback = knob.type === "bool" && knob.default ? (knob.onByDefault ? "on" : "off") : knob.default
  const facts = [
    fallback && `Default: ${fallback}.`,
    knob.requires && `Needs ${knob.requires.join(" and ")}.`,
    knob.runsCode && "Can run code.",
    whyIgnored(view, knob) || (knob.idle && !(view.golden && knob.golden) && "No effect in a normal build."),
  ]
  return h("div", {class: "help"},
    h("code", {}, breakable(knob.name), value !== undefined && `=${value}`),
    h("p", {}, knob.help), h("p", {}, shown(facts).join(" ")))
}

function trap(problem, key, set) {
  return h("div", {class: `trap is-${problem.level}`, role: "note"}, glyph(problem.level),
    h("div", {}, h("p", {}, problem.message),
      problem.remedy && h("button", {class: "link", "data-focus": `${key}/fix`, onclick: () => set(problem.fix)}, problem.remedy)))
}

// `a,b(x,y)` as a map from each name to its arguments.
function ticked(value) {
  return new Map([...(value ?? "").matchAll(/([^,()]+)(?:\(([^)]*)\)?)?/g)].map((item) => [item[1], item[2]]))
}

function tickList(knob, value, key, words, set) {
  const chosen = ticked(value)
  const write = () => set({[knob.name]: [...chosen].map(([name, args]) => args ? `${name}(${args})` : name).join(",") || null})
  const helps = new Map([...[...chosen.keys()].map((name) => [name, "Not a known option."]), ...Object.entries(knob.options ?? {})])
  const names = [...helps.keys()].sort().filter((name) => mentions(`${knob.name} ${name} ${helps.get(name)}`, words))
  return h("div", {class: "ticks", role: "group", "aria-label": `Options of ${knob.name}`}, names.map((name) =>
    h("div", {class: "tick"},
      h("label", {},
        h("input", {type: "checkbox", checked: chosen.has(name), "aria-label": name, "data-focus": `${key}/tick/${name}`,
                    onchange: ({target}) => { target.checked ? chosen.set(name) : chosen.delete(name); write() }}),
        h("span", {}, h("b", {}, breakable(name)), " ", helps.get(name))),
      chosen.has(name) && h("input", {class: "field", value: chosen.get(name) ?? "", placeholder: "arguments",
                                      "aria-label": `Arguments of ${name}`, "data-focus": `${key}/arguments/${name}`,
                                      onchange: ({target}) => { chosen.set(name, target.value.trim()); write() }}))))
}

function mentions(text, words) {
  const lower = text.toLowerCase()
  return words.every((word) => lower.includes(word))
}
