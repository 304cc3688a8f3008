// Runs in a cell's frame, and takes it to the kernel's server: through Jupyter's proxy if it has one, else directly.
async ({name, port, ticket, show}) => {
  const say = (text) => document.body.append(text);
  const jupyter = JSON.parse(parent.document.getElementById("jupyter-config-data")?.textContent ?? "null");
  const isRemote = jupyter && !["localhost", "127.0.0.1", "[::1]"].includes(parent.location.hostname);
  const roots = [jupyter && `${jupyter.baseUrl}proxy/${port}/`, !isRemote && `http://127.0.0.1:${port}/`];
  let hasProxy = true;

  for (const root of roots.filter(Boolean)) {
    const reply = await fetch(`${root}tilescope-ticket/${ticket}`).catch(() => null);
    const server = reply?.ok && await reply.json().catch(() => null);
    if (server?.name !== name) {
      hasProxy &&= reply?.status !== 404;
      if (hasProxy) break;
      continue;
    }
    // A ticket is good once. After a reload, the browser's own memory stands in for it.
    const key = `tilescope ${port}`;
    if (server.path) localStorage.setItem(key, JSON.stringify(server));
    else await new Promise((resolve) => setTimeout(resolve, 300));  // Another copy of this output may be storing it.
    const known = JSON.parse(localStorage.getItem(key));
    if (known?.name !== name) return say("Run this cell again to show Tilescope in this browser.");
    location.replace(`${root}${known.path}?show=${show}`);
    return;
  }
  say(hasProxy || !isRemote
    ? "Tilescope has lost its kernel. Run this cell again."
    : "Tilescope cannot reach its kernel. Install jupyter-server-proxy where Jupyter itself runs, and restart it.");
}
