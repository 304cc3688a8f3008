// Shows HTML made in Python and reports what is done to its controls. Redrawing changes only what
// differs, so that focus, scrolling and half-typed text survive.
const CHUNK_BYTES = 2 << 20;

function morph(target, source) {
  const wanted = [...source.childNodes];
  wanted.forEach((fresh, index) => {
    // An element with a key moves to its new place, so that focus and a begun click stay with it.
    const key = fresh.dataset?.key, moved = key && [...target.children].find((each) => each.dataset.key === key);
    if (moved && moved !== target.childNodes[index]) target.insertBefore(moved, target.childNodes[index] ?? null);
    const old = target.childNodes[index];
    if (!old) target.append(fresh);
    else if (old.nodeName !== fresh.nodeName || old.name !== fresh.name) old.replaceWith(fresh);
    else if (old.nodeType !== Node.ELEMENT_NODE) { if (old.data !== fresh.data) old.data = fresh.data; }
    else morphElement(old, fresh);
  });
  while (target.childNodes.length > wanted.length) target.lastChild.remove();
}

function morphElement(old, fresh) {
  const value = fresh.value, told = old.defaultValue !== fresh.defaultValue;
  const kept = (name) => name === "open" && old.nodeName === "DETAILS";
  for (const {name} of [...old.attributes]) if (!fresh.hasAttribute(name) && !kept(name)) old.removeAttribute(name);
  for (const {name, value} of fresh.attributes) {
    if (old.getAttribute(name) !== value && !kept(name)) old.setAttribute(name, value);
  }
  morph(old, fresh);
  if (old.type === "checkbox") { if (old.dataset.action) old.checked = fresh.checked; }
  else if (old.nodeName === "SELECT") { if (old.dataset.action || old.selectedIndex < 0) old.value = value; }
  else if (told && old.type !== "file" && !old.matches(":active, [data-live]:focus")) old.value = value;
}

// Unlike scrollIntoView, this moves only the box that holds the element, and not the notebook around the app.
function reveal(element, root) {
  let box = element?.parentElement;
  while (box && box !== root && !/auto|scroll/.test(getComputedStyle(box).overflowY)) box = box.parentElement;
  if (!box?.clientHeight) return;
  const inner = element.getBoundingClientRect(), outer = box.getBoundingClientRect(), HEADING_PX = 26;
  if (inner.top < outer.top + HEADING_PX || inner.bottom > outer.top + box.clientHeight) {
    box.scrollTop += inner.top - outer.top - (box.clientHeight - inner.height) / 2;
  }
  if (inner.width < box.clientWidth && (inner.left < outer.left || inner.right > outer.right)) {
    box.scrollLeft += inner.left - outer.left - (box.clientWidth - inner.width) / 2;
  }
}

const valueOf = (control) => control.type === "checkbox" ? (control.checked ? "1" : "") : control.value;

export function render({model}) {
  const root = Object.assign(document.createElement("div"), {className: "root"});
  const draw = () => morph(root, Object.assign(document.createElement("template"), {innerHTML: model.html}).content);
  const send = (control, action, value) => {
    const named = [...root.querySelectorAll(":is(input, select, textarea)[name]:not([type=file])")];
    const fields = Object.fromEntries(named.map((each) => [each.name, valueOf(each)]));
    model.send_msg({control: control.nodeName, action, value, fields});
    for (const each of named) if (each.dataset.emptiedBy === action) each.value = "";
  };
  let timer = null, received = null;

  async function upload(input) {
    const files = [...input.files];
    input.value = "";  // So that the same file can be chosen again.
    for (const [index, file] of files.entries()) {
      for (let offset = 0; offset === 0 || offset < file.size; offset += CHUNK_BYTES) {
        const data = await base64Of(file.slice(offset, offset + CHUNK_BYTES));
        const last = index === files.length - 1 && offset + CHUNK_BYTES >= file.size;
        const kept = await new Promise((resolve) => {
          received = resolve;
          model.send_msg({upload: input.dataset.upload, name: file.name, index, offset, data, last});
        });
        if (!kept) return;
      }
    }
  }

  const downloads = new Map();
  function takePiece({ticket, name, index, data, last}) {
    const pieces = downloads.get(ticket) ?? [];
    if (index !== pieces.length) return;
    pieces.push(Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0)));
    if (last) {
      downloads.delete(ticket);
      download(name, new Blob(pieces));
    } else {
      downloads.set(ticket, pieces);
      model.send_msg({ticket, index: index + 1});
    }
  }

  root.addEventListener("click", ({target}) => {
    const copier = target.closest("[data-copy]"), actor = target.closest("[data-action]");
    if (copier) {
      copyText(copier.dataset.copy, root).then((copied) => {
        copier.textContent = copied ? "✓ Copied" : "The browser refused";
        setTimeout(draw, 1200);
      });
    } else if (actor && !actor.matches("input, select, textarea")) {
      send(actor, actor.dataset.action, actor.dataset.value ?? "");
    }
  });
  root.addEventListener("change", ({target}) => {
    if (target.dataset.upload) upload(target);
    else if (target.matches("input, select, textarea") && target.dataset.action) send(target, target.dataset.action, valueOf(target));
  });
  root.addEventListener("input", ({target}) => {
    if (!("live" in target.dataset)) return;
    timer ??= setTimeout(() => { timer = null; send(target, target.dataset.action, valueOf(target)); }, 150);
  });
  root.addEventListener("keydown", (event) => {
    const box = event.target;
    if (event.key !== "Enter" || !box.dataset.enter) return;
    send(box, box.dataset.enter, box.value);
    if ("leave" in box.dataset) box.blur();
  });
  // What is typed next replaces what the box still holds.
  root.addEventListener("focusin", ({target}) => "leave" in target.dataset && target.select());
  model.on("msg:custom", (message) => {
    if ("received" in message) received?.(message.received);
    else takePiece(message);
  });
  // An element is scrolled to, or a box to its top, once for each value of its attribute.
  const seen = {};
  const changed = (key) => {
    const element = root.querySelector(`[data-${key}]`), before = seen[key];
    seen[key] = element?.dataset[key];
    return seen[key] !== before && element;
  };
  model.on("html", () => {
    draw();
    const box = changed("top"), wanted = changed("reveal"), list = changed("open");
    if (box) box.scrollTop = 0;
    if (wanted) reveal(wanted, root);
    if (list && navigator.userActivation.isActive) try { list.showPicker(); } catch { list.focus(); }
  });
  // A pane that is hidden cannot scroll, and one that is shown again has lost its place.
  new ResizeObserver(() => reveal(root.querySelector("[data-reveal]"), root)).observe(root);
  draw();
  ["top", "reveal"].forEach(changed);
  return root;
}
