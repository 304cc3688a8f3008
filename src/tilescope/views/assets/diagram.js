// Shows an SVG made in Python. Panning and zooming only change a transform, and ask nothing of the server.
const MARGIN_PX = 14, DRAG_PX = 4, KEY_STEP_PX = 60, ZOOM_STEP = 1.35, SETTLE_MS = 300;
const READABLE = 0.8, TOO_SMALL_FOR_TEXT = 0.3, LARGEST = 3;

export function render({model}) {
  const root = Object.assign(document.createElement("div"), {className: "root diagram"});
  root.innerHTML = `
    <div class="window" tabindex="0" role="group" aria-label="Diagram. Arrow keys pan, + and - zoom, 0 fits."><div class="sheet"></div></div>
    <span class="segments zoom">
      <button type="button" aria-label="Zoom out" title="Zoom out (Ctrl and the wheel)">−</button>
      <button type="button" aria-label="Zoom in" title="Zoom in (Ctrl and the wheel)">+</button>
      <button type="button" aria-label="Fit" title="Show all of it">Fit</button>
    </span>`;
  const frame = root.querySelector(".window"), sheet = root.querySelector(".sheet");
  let x = 0, y = 0, scale = 1, size = null, parts = new Map();
  let drawn = "", subject = null, revealed = null, anchor = null, drag = null, isUntouched = true, settling = null;

  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
  const fitting = (length, room) => Math.min((room - 2 * MARGIN_PX) / length, 1);
  const wholeScale = () => Math.min(fitting(size.width, frame.clientWidth), fitting(size.height, frame.clientHeight));
  const isReady = () => size && frame.clientWidth > 2 * MARGIN_PX && frame.clientHeight > 2 * MARGIN_PX;

  function apply() {
    // Some of the drawing always stays in the window.
    x = clamp(x, frame.clientWidth / 4 - size.width * scale, frame.clientWidth * 3 / 4);
    y = clamp(y, frame.clientHeight / 4 - size.height * scale, frame.clientHeight * 3 / 4);
    sheet.style.transform = `translate(${Math.round(x)}px, ${Math.round(y)}px) scale(${scale})`;
    sheet.classList.toggle("far", scale < TOO_SMALL_FOR_TEXT);
  }

  function show(wanted) {
    scale = wanted;
    x = (frame.clientWidth - size.width * scale) / 2;
    y = Math.max((frame.clientHeight - size.height * scale) / 2, MARGIN_PX);
    apply();
  }

  // All of it if that can be read, and otherwise its top.
  function start() {
    show(wholeScale() >= READABLE ? wholeScale() : Math.max(fitting(size.width, frame.clientWidth), READABLE));
    const first = sheet.querySelector("[data-first]");
    if (first) reveal(first);
  }

  function pan(right, down) {
    if (!isReady()) return;
    [x, y, isUntouched] = [x + right, y + down, false];
    // While it moves, the browser shifts and stretches what it has painted. It paints it sharp afterwards.
    sheet.style.willChange = "transform";
    clearTimeout(settling);
    settling = setTimeout(() => { sheet.style.willChange = ""; }, SETTLE_MS);
    apply();
  }

  function zoom(factor, atX = frame.clientWidth / 2, atY = frame.clientHeight / 2) {
    if (!isReady()) return;
    const change = clamp(scale * factor, Math.min(wholeScale(), READABLE) / 2, LARGEST) / scale;
    scale *= change;
    pan((x - atX) * (change - 1), (y - atY) * (change - 1));
  }

  // The buttons and keys zoom around the selection while that is in sight.
  function step(factor) {
    const part = parts.get(model.marked[0]), at = part && placeOf(part);
    const isInSight = at && at.x > 0 && at.x < frame.clientWidth && at.y > 0 && at.y < frame.clientHeight;
    if (isInSight) zoom(factor, at.x, at.y); else zoom(factor);
  }

  function fit() {
    isUntouched = false;
    if (isReady()) show(wholeScale());
  }

  function placeOf(part) {
    const inner = part.getBoundingClientRect(), outer = frame.getBoundingClientRect();
    return {x: inner.left + inner.width / 2 - outer.left, y: inner.top - outer.top, width: inner.width, height: inner.height};
  }

  function reveal(part) {
    const at = placeOf(part);
    if (at.x < at.width / 2 || at.x + at.width / 2 > frame.clientWidth) x += frame.clientWidth / 2 - at.x;
    if (at.y < 0 || at.y + at.height > frame.clientHeight) y += frame.clientHeight / 2 - at.y;
    apply();
  }

  function mark() {
    const wanted = new Set(model.marked);
    for (const part of sheet.querySelectorAll(".marked")) part.classList.remove("marked");
    for (const value of wanted) parts.get(value)?.classList.add("marked");
    for (const arrow of wanted.size ? sheet.querySelectorAll("[data-from]") : []) {
      if (wanted.has(arrow.dataset.from) || wanted.has(arrow.dataset.to)) arrow.classList.add("marked");
    }
    const first = model.marked[0];
    if (first !== revealed && !anchor && parts.has(first)) reveal(parts.get(first));
    revealed = first;
  }

  function draw() {
    const isNew = model.svg !== drawn, old = size, hadFocus = sheet.matches(":focus-within");
    if (isNew) {
      sheet.innerHTML = drawn = model.svg;
      const svg = sheet.firstElementChild;
      size = svg && {width: Number(svg.getAttribute("width")), height: Number(svg.getAttribute("height"))};
      parts = new Map([...sheet.querySelectorAll("[data-value]")].map((part) => [part.dataset.value, part]));
    }
    if (!isReady()) return;
    const hasMoved = old?.width !== size.width || old?.height !== size.height;
    if (model.subject !== subject) {
      [subject, revealed, anchor, isUntouched] = [model.subject, null, null, true];
      start();
    } else if (isNew && anchor && parts.has(anchor.value)) {
      const at = placeOf(parts.get(anchor.value));
      pan(anchor.x - at.x, anchor.y - at.y);
      if (size.width * scale < frame.clientWidth) pan((frame.clientWidth - size.width * scale) / 2 - x, 0);
      if (hadFocus) parts.get(anchor.value).focus({preventScroll: true});
    } else if (isNew && hasMoved) {
      revealed = null;
      if (isUntouched) start(); else pan((old.width - size.width) * scale / 2, 0);
    }
    mark();
    if (isNew) anchor = null;
  }

  function choose(part) {
    if (!part) return;
    anchor = part.hasAttribute("aria-expanded") ? {value: part.dataset.value, ...placeOf(part)} : null;
    model.send_msg(part.dataset.value);
  }

  frame.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    drag = {x: event.clientX, y: event.clientY, part: event.target.closest("[data-value]"), hasMoved: false};
    frame.setPointerCapture(event.pointerId);
  });
  frame.addEventListener("pointermove", ({clientX, clientY}) => {
    if (!drag || !(drag.hasMoved || Math.hypot(clientX - drag.x, clientY - drag.y) > DRAG_PX)) return;
    pan(clientX - drag.x, clientY - drag.y);
    drag = {x: clientX, y: clientY, hasMoved: true};
  });
  frame.addEventListener("pointerup", () => { choose(drag?.part); drag = null; });
  frame.addEventListener("pointercancel", () => { drag = null; });
  frame.addEventListener("wheel", (event) => {
    event.preventDefault();
    const outer = frame.getBoundingClientRect(), unit = event.deltaMode ? 30 : 1;
    const factor = Math.exp(-clamp(event.deltaY * unit, -40, 40) / 130);
    if (event.ctrlKey || event.metaKey) zoom(factor, event.clientX - outer.left, event.clientY - outer.top);
    else pan(-event.deltaX * unit, -event.deltaY * unit);
  }, {passive: false});
  frame.addEventListener("keydown", (event) => {
    const press = () => choose(event.target.closest("[data-value]"));
    const action = {
      ArrowLeft: () => pan(KEY_STEP_PX, 0), ArrowRight: () => pan(-KEY_STEP_PX, 0),
      ArrowUp: () => pan(0, KEY_STEP_PX), ArrowDown: () => pan(0, -KEY_STEP_PX),
      "+": () => step(ZOOM_STEP), "=": () => step(ZOOM_STEP), "-": () => step(1 / ZOOM_STEP), 0: fit,
      Enter: press, " ": press,
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  });
  sheet.addEventListener("focusin", ({target}) => drag || reveal(target));
  const [out, closer, whole] = root.querySelectorAll(".zoom button");
  [out.onclick, closer.onclick, whole.onclick] = [() => step(1 / ZOOM_STEP), () => step(ZOOM_STEP), fit];

  // The three may arrive one by one, and are drawn together.
  let isDue = false;
  model.on(["svg", "subject", "marked"], () => {
    if (!isDue) requestAnimationFrame(() => { isDue = false; draw(); });
    isDue = true;
  });
  new ResizeObserver(() => {
    if (isUntouched) subject = null;
    draw();
  }).observe(frame);
  return root;
}
