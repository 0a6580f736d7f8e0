// Bokeh draws a plot at its width on the screen, and hears of a new width too late for printing.
// So the plots are given their width on paper, and drawn again, before the pages are laid out.
function fitPlots(toPaper) {
  document.body.classList.toggle("on-paper", toPaper);
  for (const view of Bokeh.index.roots.filter((root) => root.paint)) {
    view.after_resize();
    view.paint();
  }
}
addEventListener("beforeprint", () => fitPlots(true));
addEventListener("afterprint", () => fitPlots(false));
