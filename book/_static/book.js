// Charts that move, figures that enlarge, printing, and the link to the PDF.

function drawCharts() {
  document.querySelectorAll("img.explore").forEach((still, i) => {
    const figure = still.closest("figure");
    const holder = Object.assign(document.createElement("div"), { className: "chart" });
    const spec = CHARTS[i];
    if (spec.columns && figure.clientWidth < 640) spec.columns = 1;
    // JupyterLab would download a chart's link, so links are added only here.
    for (const layer of spec.layer ?? []) {
      if (layer.mark?.style === "link") {
        layer.encoding.href = { field: "page" };
        layer.mark.color = "#0072B2";
      }
    }
    figure.prepend(holder);
    vegaEmbed(holder, spec, { renderer: "svg", actions: false }).then(() => {
      holder.querySelector("svg").setAttribute("aria-label", still.alt);
      figure.classList.add("has-chart");
    });
  });
}

function letFiguresEnlarge() {
  for (const image of document.querySelectorAll("article figure img")) {
    const frame = Object.assign(document.createElement("div"), { className: "enlarger" });
    image.replaceWith(frame);
    frame.append(image);
    image.addEventListener("click", () => image.classList.toggle("enlarged"));
  }
}

function linkToPdf() {
  const link = document.createElement("a");
  link.href = `${document.documentElement.dataset.content_root}book.pdf`;
  link.textContent = "The whole book as a PDF";
  document.querySelector(".bd-docs-nav")?.append(link);
}

addEventListener("DOMContentLoaded", () => {
  letFiguresEnlarge();
  if (typeof CHARTS !== "undefined") drawCharts();
  if (typeof HAS_PDF !== "undefined") linkToPdf();
});

// Paper is white, and nothing on it can be unfolded.
addEventListener("beforeprint", () => {
  const root = document.documentElement;
  const theme = root.dataset.theme;
  const folded = document.querySelectorAll("details.sd-dropdown:not([open])");
  root.dataset.theme = "light";
  folded.forEach((part) => (part.open = true));
  const restore = () => {
    root.dataset.theme = theme;
    folded.forEach((part) => (part.open = false));
  };
  addEventListener("afterprint", restore, { once: true });
});
