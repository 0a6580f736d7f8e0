// Bokeh draws a plot at its width on the screen, and hears of a new width too late for printing.
// So the plots are given their width on paper, and drawn again, before the pages are laid out.
function fitPlots(toPaper) {
  document.body.classList.toggle("on-paper", toPaper);
  for (const view of Bokeh.index.roots.filter((root) => root.canvas_view)) {
    view.after_resize();
    // Chromium prints a canvas that was just drawn by replaying its strokes, and the plots then come
    // out blank. Writing the pixels back makes it print those.
    for (const {ctx, canvas} of [view.canvas_view.primary, view.canvas_view.overlays]) {
      if (!toPaper || !canvas.width || !canvas.height) continue;
      ctx.putImageData(ctx.getImageData(0, 0, canvas.width, canvas.height), 0, 0);
    }
  }
}
addEventListener("beforeprint", () => fitPlots(true));
addEventListener("afterprint", () => fitPlots(false));
