// Reports each frame once it is drawn, and locks the page while its server or kernel is out of reach.
const PING_MS = 3000, SILENCE_MS = 20000;

export function render({model, view}) {
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const title = make("h2"), advice = make("p"), again = make("button", {className: "primary", textContent: "Reconnect"});
  const dialog = make("dialog", {className: "root stack", role: "alertdialog"});
  dialog.append(title, advice, again);
  const remedy = model.owner === "kernel"
    ? "If the kernel was restarted, run the cell again."
    : "If it was restarted, open the address that it printed. Your knobs, files and results were kept.";
  let isLost = false, isLocked = false, askedAt = null;

  // A modal dialog makes the rest of the page inert. It stays readable.
  function lock(heading, text) {
    [isLocked, title.textContent, advice.textContent] = [true, heading, text];
    if (!dialog.open) dialog.showModal();
  }
  dialog.addEventListener("close", () => isLocked && dialog.showModal());

  view.model.document.on_event("connection_lost", () => {
    isLost = true;
    lock(`This page has lost its ${model.owner}`, `What it shows may be out of date, and it takes no edits. ${remedy}`);
  });

  again.addEventListener("click", async () => {
    const reply = await fetch(location.href).catch(() => null);
    if (reply?.ok) location.reload();
    else advice.textContent = `The ${model.owner} ${reply ? "does not take this page back" : "still does not answer"}. ${remedy}`;
  });

  // A tunnel that hangs closes nothing, so silence has to be noticed.
  function ping() {
    if (isLost) return;
    if (askedAt === null) {
      askedAt = performance.now();
      model.send_msg(0);
    } else if (performance.now() - askedAt > SILENCE_MS && !isLocked) {
      lock(`The ${model.owner} is not answering`, "The page takes no edits until it does.");
    }
  }
  setInterval(ping, PING_MS);
  document.addEventListener("visibilitychange", ping);

  model.on("frame", async () => {
    const {frame} = model;
    [askedAt, isLocked] = [null, false];
    dialog.close();
    // Bokeh paints within two animation frames. Its `ready` promise would say so too, but that stays pending
    // for good once it has cancelled a repaint that was late.
    await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    dialog.dataset.frame = frame;
    if (!isLost) model.send_msg(frame);
  });
  return dialog;
}
