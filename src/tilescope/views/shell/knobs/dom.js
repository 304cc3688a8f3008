// Elements are built from text nodes only, so nothing that a user typed or loaded is taken for HTML.
function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag)
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value)
    else if (name === "checked" || name === "value") element[name] = value
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value)
  }
  element.append(...shown(children))
  return element
}

const shown = (children) => children.flat(3).filter((child) => child)

// Long names break after an underscore or a dot rather than anywhere.
const breakable = (text) => text.split(/(?<=[_.])/).map((part) => [part, h("wbr")])

const GLYPHS = {error: "✕", warning: "!", info: "i"}
const glyph = (level) => h("span", {class: `glyph is-${level}`, role: "img", "aria-label": level}, GLYPHS[level])
