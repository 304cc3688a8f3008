// The knob editor. Python says what the settings are; this decides only what is on show.

const MOST_DETAILS = 30
const isAssignment = (text) => /=|^\s*unset\s/.test(text)

export function render({model}) {
  const view = {open: new Set(), flipped: new Set(), scope: "main", lastRow: null}
  view.send = (message, row) => {
    view.lastRow = row
    notice.replaceChildren()  // It was about what was done before.
    model.send_msg(message)
  }
  view.flip = (set, key) => { set.delete(key) || set.add(key); draw() }

  const search = h("input", {type: "search", class: "search", "aria-label": "Search knobs", spellcheck: "false",
                             oninput: () => { draw(); list.scrollTop = 0 }, onkeydown: searchKey, onpaste: searchPaste})
  const bar = h("div", {class: "bar"})
  const list = h("div", {class: "list", onkeydown: listKey})
  const notice = h("div", {role: "status"})
  const footer = h("div", {class: "footer"})
  const pasted = h("textarea", {"aria-label": "Text to read knobs from", rows: 5, spellcheck: "false",
                                placeholder: "A shell line, a script, a .env file or os.environ lines. Nothing is run.",
                                onkeydown: (event) => {
                                  if (event.key === "Escape") showPasteBox(false)
                                  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) applyPasted()
                                }})
  const pasteBox = h("div", {class: "paste", hidden: true}, pasted,
    h("button", {onclick: () => showPasteBox(false)}, "Close"),
    h("button", {class: "primary", title: "Ctrl+Enter", onclick: applyPasted}, "Apply"))
  const picker = h("input", {type: "file", hidden: true, onchange: loadPicked})
  const root = h("section", {class: "editor", "aria-label": "Knobs"}, search, bar, list, notice, pasteBox, footer, picker)

  function showPasteBox(wanted) {
    pasteBox.hidden = !wanted
    const next = wanted ? pasted : footer.querySelector("[data-focus=paste]")
    next.focus()
  }

  function applyPasted() {
    view.send({action: "paste", text: pasted.value})
    pasted.select()
    showPasteBox(false)
    list.scrollTop = 0
  }

  async function loadPicked() {
    const [file] = picker.files
    if (!file) return
    // One byte over the limit is enough for Python to refuse it.
    view.loading = {action: "load", name: file.name, content: await base64Of(file.slice(0, model.max_bytes + 1))}
    view.send(view.loading)
    picker.value = ""
    list.scrollTop = 0
  }

  function searchKey(event) {
    if (event.key === "Enter" && isAssignment(search.value)) {
      view.send({action: "paste", text: search.value})
      search.value = ""
      draw()
    } else if (event.key === "Enter" || event.key === "ArrowDown") {
      event.preventDefault()
      list.querySelector(event.key === "Enter" ? ".line > [aria-label]:is(input, select, button)" : ".name, .heading")?.focus()
    }
  }

  function searchPaste(event) {
    const text = event.clipboardData.getData("text")
    if (!isAssignment(text) || !text.trim().includes("\n")) return
    event.preventDefault()
    pasted.value = text
    showPasteBox(true)
  }

  function listKey(event) {
    const step = {ArrowDown: 1, ArrowUp: -1}[event.key]
    if (event.key === "Escape") search.select()
    if (!step || event.target.matches("select, input.field")) return
    event.preventDefault()
    const stops = [...list.querySelectorAll(".heading, .name")]
    const here = event.target.closest(".knob")?.querySelector(".name") ?? event.target
    const next = stops[stops.indexOf(here) + step] ?? (step < 0 ? search : here)
    next.focus()
  }

  function tell({text, level = "info", details = [], answers = {}}) {
    const buttons = Object.entries(answers).map(([risky, label]) =>
      h("button", {class: "link", onclick: () => view.send({...view.loading, risky})}, label))
    // A question shows every line, since the answer rests on them.
    const more = buttons.length ? 0 : details.length - MOST_DETAILS
    const lines = more > 0 ? [...details.slice(0, MOST_DETAILS), `${more} more; tilescope knobs check lists all.`] : details
    notice.replaceChildren(h("div", {class: `trap notice is-${level}`}, glyph(level),
      h("div", {}, h("p", {}, text), lines.map((line) => h("p", {class: "detail"}, line)), buttons),
      h("button", {class: "icon", "aria-label": "Dismiss", onclick: () => notice.replaceChildren()}, "×")))
    const mine = notice.firstChild
    if (level === "info") setTimeout(() => mine.remove(), 6000)
  }

  async function copy({label, text, error}) {
    if (error || !text) return tell({text: error ?? "No knob is set, so there is nothing to copy.", level: "warning"})
    if (await copyText(text, root)) return tell({text: `Copied as ${label}.`})
    tell({text: "The browser refused the clipboard. Copy these lines:", level: "warning", details: text.split("\n")})
  }

  function drawBar() {
    const scopes = [["main", "Main", "The knobs that matter most in practice"], ["all", "All", "Every knob"]]
    if (view.golden) scopes.splice(1, 0, ["golden", [goldenMark(), " Golden"], "The knobs that act on the golden device"])
    const {presets} = view
    const menu = h("select", {class: "field", "aria-label": "Apply a preset", "data-focus": "presets",
                              onchange: () => { view.send({action: "preset", name: menu.value}); menu.selectedIndex = 0; list.scrollTop = 0 }},
      h("option", {value: "", hidden: true}, "Presets"),
      presets.map(({name, help}) => h("option", {value: name, title: help}, name)))
    bar.replaceChildren(...shown([
      view.hasMain && h("div", {class: "segments", role: "group", "aria-label": "Knobs to list"}, scopes.map(([scope, label, title]) =>
        h("button", {"aria-pressed": String(view.scope === scope), "data-focus": `scope/${scope}`, title,
                     onclick: () => { view.scope = scope; search.value = ""; draw() }}, label))),
      presets.length > 0 && menu]))
  }

  function drawFooter() {
    const button = (key, label, title, onclick) => h("button", {"data-focus": key, title, onclick}, label)
    const save = ({label, text, error}) => error ? tell({text: error, level: "error"}) : download(label, text)
    footer.replaceChildren(...shown([
      view.state.copies.map((offer) => button(`copy/${offer.label}`, `Copy as ${offer.label}`, offer.text, () => copy(offer))),
      button("paste", "Paste", "Read knobs from a shell line or script", () => showPasteBox(pasteBox.hidden)),
      button("load", "Load", "Replace the knobs with a file's", () => picker.click()),
      view.state.files.map((offer, index) =>
        button(`save/${index}`, index ? `Save ${offer.label}` : "Save", `Download ${offer.label}`, () => save(offer)))]))
  }

  // Rebuilds what is on show, keeping the focus, a half-typed value, and the row under the pointer in place.
  function draw() {
    const active = root.getRootNode().activeElement
    const focus = root.contains(active) ? active.dataset.focus : undefined
    const typed = focus && active.matches("input.field") && view.typing === active
      ? [active.value, active.selectionStart, active.selectionEnd] : null
    const find = (attribute, key) => key && root.querySelector(`[${attribute}="${CSS.escape(key)}"]`)
    const anchor = active?.closest(".knob")?.dataset.row ?? view.lastRow
    const topOf = () => find("data-row", anchor)?.getBoundingClientRect().top
    const [scroll, before] = [list.scrollTop, topOf()]
    view.drawing = true
    drawBar()
    list.replaceChildren(...shown(sections(view, search.value)))
    drawFooter()
    view.drawing = false
    list.scrollTop = scroll
    // At the very top the changed knobs stay in sight instead, unless a second click would hit another switch.
    if (scroll > 0 || active?.type === "checkbox") list.scrollTop += topOf() - before || 0
    if (!focus) return
    const next = find("data-focus", focus) || find("data-focus", anchor) || list.querySelector(".heading") || search
    next.focus({preventScroll: true})
    if (typed && next.dataset.focus === focus) {
      next.value = typed[0]
      next.setSelectionRange(typed[1], typed[2])
      view.typing = next
      // The browser raises no change event for a value that a script put back.
      const commit = () => view.typing === next && next.dispatchEvent(new Event("change"))
      next.addEventListener("blur", commit)
      next.addEventListener("keydown", (event) => event.key === "Enter" && commit())
    }
  }

  list.addEventListener("input", (event) => { view.typing = event.target })
  // Chromium raises change on a field that is removed while it has the focus.
  list.addEventListener("change", (event) => { view.drawing ? event.stopPropagation() : view.typing = null }, true)

  // A redraw between press and release would swallow the click, as when a click elsewhere commits a field.
  root.addEventListener("pointerdown", (event) => {
    if (event.target.closest("select")) return
    view.pressed = true
    const release = () => setTimeout(() => { view.pressed = false; if (view.stale) update() })
    for (const type of ["pointerup", "pointercancel"]) window.addEventListener(type, release, {once: true})
  })

  function update() {
    view.stale = view.pressed
    if (view.stale) return
    const {knobs, golden, presets} = JSON.parse(model.catalogue)
    Object.assign(view, {knobs, golden, presets, state: JSON.parse(model.state), hasMain: knobs.some((knob) => knob.main)})
    view.values = new Map(Object.entries(view.state.values))
    view.byName = new Map([...knobs, ...view.state.unlisted].map((knob) => [knob.name, knob]))
    if (view.scope === "golden" && !golden) view.scope = "main"
    search.placeholder = knobs.length ? `Search ${knobs.length} knob${knobs.length > 1 ? "s" : ""}, or type NAME=value` : "Type NAME=value"
    draw()
  }

  model.on(["catalogue", "state"], update)
  model.on("msg:custom", tell)
  update()
  return root
}
