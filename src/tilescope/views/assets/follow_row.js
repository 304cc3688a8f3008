// Keeps a Tabulator's selected row in view, or its first after a sort, until the user scrolls away. Panel
// scrolls only once, and a redraw (after a resize, or a change of tab or theme) puts an old position back.
// This is the table's `placeholder`, an option that Panel leaves alone and Tabulator calls as it is built.
function () {
  const table = this;
  if (!table.followsRow) {
    table.followsRow = true;
    const holder = table.rowManager.element;
    const scrollToRow = table.scrollToRow.bind(table), scrollTo = holder.scrollTo.bind(holder);
    const selected = () => table.getSelectedRows()[0], nameOf = (row) => row?.getCells()[1]?.getValue();
    let following = true, sort = null, misses = 0, timer;

    const reveal = () => {
      if (!following || !holder.isConnected || holder.clientHeight < 40) return;
      const row = selected();
      if (sort && (sort.latest || nameOf(row) === sort.selected)) holder.scrollTop = 0;
      else if (row) {
        sort = null;
        const box = row.getElement().getBoundingClientRect(), top = holder.getBoundingClientRect().top;
        const seen = box.height && box.top >= top - 2 && box.bottom <= top + holder.clientHeight + 2;
        // Tabulator can miss a row that it has not drawn yet, so it gets a few tries.
        misses = seen ? 0 : misses + 1;
        if (!seen) scrollToRow(row, "center", true).then(() => misses < 4 && soon(), () => {});
      }
    };
    const soon = () => {
      clearTimeout(timer);
      timer = setTimeout(reveal, 100);
    };

    table.scrollToRow = async () => soon();
    holder.scrollTo = (...place) => { scrollTo(...place); soon(); };
    table.on("rowSelected", () => { following = true; soon(); });
    table.on("renderComplete", soon);
    new ResizeObserver(soon).observe(holder);
    table.element.addEventListener("click", ({target}) => {
      if (!target.closest(".tabulator-col")) return;
      // Sorted rows and their selection arrive apart, so only a later deed of the user's can pick another row.
      const mine = sort = {selected: nameOf(selected()), latest: true};
      for (const type of ["pointerdown", "keydown"]) {
        document.addEventListener(type, () => { mine.latest = false; }, {capture: true, once: true});
      }
      following = true;
    }, true);
    for (const type of ["wheel", "pointerdown", "keydown"]) {
      table.element.addEventListener(type, () => { [following, sort] = [false, null]; }, {capture: true, passive: true});
    }
  }
  return "No rows";
}
