// The grid and tables of a saved report. `details` is HTML that Python has already escaped.
const {boards, details, start} = JSON.parse(document.getElementById("data").textContent);
const [boardPicker, modePicker, cells, legend, panel] =
  ["board", "mode", "cells", "legend", "details"].map((id) => document.getElementById(id));
let picked = start;

function draw() {
  const board = boards[boardPicker.selectedIndex], mode = modePicker.value in board.legends ? modePicker.value : Object.keys(board.legends)[0];
  cells.style.gridTemplateColumns = `repeat(${board.columns}, minmax(0, 1fr))`;
  legend.innerHTML = board.legends[mode];
  cells.replaceChildren(...board.cells.map((cell) => {
    const button = Object.assign(document.createElement("button"), {textContent: cell.label, title: cell.tip});
    const [background, color] = cell.colours[mode];
    button.style.cssText = `grid-area: ${cell.y + 1} / ${cell.x + 1}; background: ${background}; color: ${color}`;
    button.classList.toggle("picked", cell.key !== null && cell.key === picked);
    button.onclick = () => pick(cell.key);
    return button;
  }));
}

function pick(key) {
  picked = key;
  for (const row of document.querySelectorAll("tr[data-key]")) {
    if (row.classList.toggle("picked", row.dataset.key === key)) {
      const box = row.closest(".rows");
      if (Math.abs(row.offsetTop - box.scrollTop - box.clientHeight / 2) > box.clientHeight / 2 - 30) {
        box.scrollTop = row.offsetTop - box.clientHeight / 2;
      }
    }
  }
  if (!boards.length) return;
  const holds = (board) => board.cells.some((cell) => key !== null && cell.key === key);
  if (!holds(boards[boardPicker.selectedIndex]) && boards.some(holds)) boardPicker.selectedIndex = boards.findIndex(holds);
  panel.innerHTML = Object.hasOwn(details, key) ? details[key] : "Click a core or a row.";
  draw();
}

for (const section of document.querySelectorAll("section.table")) {
  const body = section.querySelector("tbody");
  const rows = [...body.rows], status = section.querySelector("[role=status]");
  let matching;
  section.querySelector("input").oninput = ({target}) => {
    matching ??= rowFilter(JSON.parse(section.querySelector("script").textContent));
    let kept = [], complaint = "";
    try {
      kept = matching(target.value);
    } catch (error) {
      if (!(error instanceof Complaint)) throw error;
      complaint = error.message;
    }
    rows.forEach((row, at) => { row.hidden = !kept[at]; });
    const count = `${kept.filter(Boolean).length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows`;
    status.textContent = complaint || (target.value ? count : "");
    status.className = complaint ? "bad" : "muted";
  };
  section.querySelector("thead").onclick = ({target}) => {
    const sign = target.dataset.sign = -(target.dataset.sign ?? -1), at = target.cellIndex;
    const order = (a, b) => "number" in a.dataset && "number" in b.dataset
      ? a.dataset.number - b.dataset.number : a.textContent.localeCompare(b.textContent);
    body.append(...[...body.rows].sort((a, b) => sign * order(a.cells[at], b.cells[at])));
  };
  body.onclick = ({target}) => {
    const key = target.closest("tr")?.dataset.key;
    if (key) pick(key);
  };
}
if (boards.length) boardPicker.onchange = modePicker.onchange = draw;
pick(start);
