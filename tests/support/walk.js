// What the random walk needs from inside the page: its controls, and what it shows.
() => {
  let roots = [];
  const findRoots = () => roots = [...Bokeh.index.all_views()].map((view) => view.el?.shadowRoot).filter(Boolean);
  const all = (selector) => roots.flatMap((root) => [...root.querySelectorAll(selector)]);
  const inSight = (each) => each.checkVisibility() && each.getBoundingClientRect().width > 0;
  const pane = (name) => all(`.${name}`).filter((each) => each.shadowRoot && inSight(each));
  const inPane = (name, selector) => pane(name).flatMap((each) => [...each.shadowRoot.querySelectorAll(selector)]);

  // Controls of one kind form a group, so that 200 rows are no likelier to be tried than one button.
  function groupOf(control) {
    const host = control.getRootNode().host;
    const kind = control.dataset.action?.split(":")[0] ?? control.dataset.enter ?? control.dataset.upload
      ?? (control.closest(".knob") ? `knob ${control.type}` : control.dataset.focus?.split("/")[0] ?? control.ariaLabel ?? control.name);
    return `${host.classList[1] ?? ""} ${control.nodeName} ${kind ?? ""}`;
  }

  window.walk = {
    groups() {
      const selector = "button, select, input, textarea, summary, [data-action], .bk-events";
      findRoots();
      const controls = all(selector).filter((each) => !each.disabled && (inSight(each) || each.type === "file" && inSight(each.parentNode)));
      this.found = Map.groupBy(controls, groupOf);
      return Object.fromEntries([...this.found].map(([group, members]) => [group, members.length]));
    },

    describe(control) {
      control.scrollIntoView({block: "nearest", inline: "nearest"});
      const {x, y, width, height} = control.getBoundingClientRect();
      return {
        tag: control.nodeName, type: control.type, box: [x, y, width, height], isFigure: control.matches(".bk-events"),
        label: control.ariaLabel ?? control.textContent.slice(0, 40), options: [...control.options ?? []].filter((each) => !each.hidden).map((each) => each.value),
      };
    },

    // Resolves once the server has taken all that was sent before now, and its answer is drawn.
    async answer() {
      findRoots();
      const [link] = all("dialog[data-frame]");
      for (let round = 0; round < 2; round++) {
        const before = link.dataset.frame, deadline = performance.now() + 100000;
        while (link.dataset.frame === before) {
          if (performance.now() > deadline) throw new Error("The page got no answer.");
          document.dispatchEvent(new Event("visibilitychange"));
          await new Promise((resolve) => setTimeout(resolve, 15));
        }
      }
    },

    shown() {
      findRoots();
      const [picker] = inPane("headline", "[name='Run on show']"), [target] = inPane("launcher", "[name=target]");
      // Grouped by line, a table has other rows than the session's ops.
      const isGrouped = all("[data-action=group]:checked").some(inSight);
      const table = isGrouped ? undefined : [...pane("op-perf"), ...pane("precision")][0];
      const toolbar = table && table.previousElementSibling.shadowRoot.querySelector(".optional");
      const grid = [...Bokeh.index.all_views()].find((view) => view.model.name === "placement" && inSight(view.el));
      const labels = grid?.model.renderers.at(-1).data_source.data.text;
      const knobs = all(".knob select").filter(inSight);
      return {
        shown: picker.value.startsWith("files") ? picker.selectedOptions[0].text.replace(/ \(\d+\)$/, "") : picker.value || null,
        status: inPane("headline", ".badge")[0]?.textContent.slice(2).toLowerCase().replace(" ", "-") ?? null,
        figures: Object.fromEntries(inPane("headline", "[data-figure]").map((each) => [each.dataset.figure, each.querySelector("b").textContent])),
        tabs: all("[role=tab]").map((each) => each.textContent),
        tab: all("[role=tab][aria-selected=true]")[0].textContent,
        toolchain: inPane("launcher", "[name=Toolchain]")[0]?.value,
        target: target && !target.matches(":focus") ? target.value : undefined,
        knobs: Object.fromEntries(knobs.filter((each) => each.ariaLabel === "PYBUDA_AMP_LIGHT").map((each) => [each.ariaLabel, each.value])),
        running: inPane("launcher", "[data-action=cancel]").map((each) => !each.disabled)[0],
        error: inPane("headline", "[data-value=error]")[0]?.parentNode.textContent.slice(1).replaceAll("`", "") ?? "",
        details: pane("details").length ? inPane("details", "h2")[0]?.textContent ?? null : undefined,
        row: table?.shadowRoot.querySelector("tr[aria-selected] td")?.textContent,
        rows: toolbar && Number(toolbar.textContent.match(/([\d,]+) rows?$/)[1].replaceAll(",", "")),
        placed: labels && [...new Set(labels.map((text) => text.replace(/^▲ ?|^Chip \d+$/, "")).filter(Boolean))].sort(),
        stale: [...pane("out-of-date"), ...pane("failed")].map((each) => each.className),
        locked: all("dialog[open]").length > 0,
      };
    },
  };
}
