// Unpacks the content, and draws each view when it is first chosen.

async function unpackContent() {
  const binary = atob(document.getElementById("content").textContent);
  const packed = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) packed[index] = binary.charCodeAt(index);
  return new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function showViews(content) {
  const { totals, events, gc, ic, diff } = content;
  const hasSlices = ["slices", "async_slices", "samples"].some((key) => totals.timeline?.[key].length > 0);
  const views = [
    diff && ["diff", "Changes", diffView],
    (totals.counters.length > 0 || totals.functions.length > 0 || !(gc || ic || hasSlices)) && ["overview", "Overview", overviewView],
    events && ["events", content.events_title, eventsView],
    totals.counters.length > 0 && ["counters", "Counters", countersView],
    totals.functions.length > 0 && ["functions", "Functions", functionsView],
    hasSlices && ["slices", "Slices", slicesView],
    gc && ["gc", "GC", gcView],
    ic && ["ic", "Inline caches", icView],
  ]
    .filter(Boolean)
    .map(([id, title, draw]) => {
      const view = { id, draw };
      view.tab = el("button", { id: `tab-${id}`, role: "tab", "aria-controls": `view-${id}`, onclick: () => choose(view) }, title);
      view.panel = el("section", { id: `view-${id}`, role: "tabpanel", "aria-labelledby": `tab-${id}` });
      return view;
    });
  let chosen;

  function choose(view) {
    chosen = view;
    for (const { tab, panel } of views) {
      panel.hidden = panel !== view.panel;
      Object.assign(tab, { ariaSelected: !panel.hidden, tabIndex: panel.hidden ? -1 : 0 });
    }
    if (!view.panel.firstChild) fill(view.panel, view.draw(content));
    if (window === window.top) history.replaceState(null, "", `#${view.id}`); // A notebook's frame has no address.
  }

  const tabs = fill(document.getElementById("tabs"), views.map(({ tab }) => tab));
  tabs.onkeydown = ({ key }) => {
    const index = views.indexOf(chosen);
    const next = { ArrowLeft: index - 1, ArrowRight: (index + 1) % views.length, Home: 0, End: -1 }[key];
    if (next === undefined) return;
    choose(views.at(next));
    chosen.tab.focus();
  };
  document.onkeydown = (event) => {
    if (event.key !== "/" || event.target.matches("input")) return;
    event.preventDefault();
    chosen.panel.querySelector("input[type=search]")?.focus();
  };
  fill(
    document.getElementById("views"),
    caveats(content.caveats),
    views.map(({ panel }) => panel),
  );
  window.onhashchange = () => choose(views.find(({ id }) => location.hash === `#${id}`) ?? views[0]);
  window.onhashchange();
}

document.getElementById("theme").onclick = () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
};

unpackContent().then((content) => {
  if (content.events) content.events.all = unpackEvents(content.events);
  showViews(content);
});
