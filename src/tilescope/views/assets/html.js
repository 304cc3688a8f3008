// Shows HTML made in Python and reports what is done to its controls. Redrawing changes only what
// differs, so that focus, scrolling and half-typed text survive.
const CHUNK_BYTES = 2 << 20;

function morph(target, source) {
  const wanted = [...source.childNodes];
  wanted.forEach((fresh, index) => {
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

const valueOf = (control) => control.type === "checkbox" ? (control.checked ? "1" : "") : control.value;

export function render({model}) {
  const root = Object.assign(document.createElement("div"), {className: "root"});
  const draw = () => morph(root, Object.assign(document.createElement("template"), {innerHTML: model.html}).content);
  const send = (action, value) => {
    const named = [...root.querySelectorAll("[name]:not([type=file])")];
    model.send_msg({action, value, fields: Object.fromEntries(named.map((each) => [each.name, valueOf(each)]))});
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
      send(actor.dataset.action, actor.dataset.value ?? "");
    }
  });
  root.addEventListener("change", ({target}) => {
    if (target.dataset.upload) upload(target);
    else if (target.dataset.action) send(target.dataset.action, valueOf(target));
  });
  root.addEventListener("input", ({target}) => {
    if (!("live" in target.dataset)) return;
    timer ??= setTimeout(() => { timer = null; send(target.dataset.action, valueOf(target)); }, 150);
  });
  root.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.dataset.enter) send(event.target.dataset.enter, event.target.value);
    // JupyterLab takes single keys for commands unless it can see that a text box has the focus.
    if (event.target.matches("input, select, textarea")) event.stopPropagation();
  });
  model.on("msg:custom", (message) => {
    if ("received" in message) received?.(message.received);
    else takePiece(message);
  });
  let revealed;
  model.on("html", () => {
    draw();
    const wanted = root.querySelector("[data-reveal]");  // Scrolled to once, when its value changes.
    if (wanted?.dataset.reveal !== revealed) wanted?.scrollIntoView({block: "nearest", inline: "nearest"});
    revealed = wanted?.dataset.reveal;
  });
  draw();
  return root;
}
