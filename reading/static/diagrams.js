// Draws each diagram once for each theme. Furo shows whichever suits.
const PALETTES = {
  light: { darkMode: false, background: "#ffffff", box: "#e8f1fb", note: "#fbf1de", text: "#1c2128", line: "#57606a" },
  dark: { darkMode: true, background: "#131416", box: "#1a2c42", note: "#382c17", text: "#dfe2e6", line: "#9ca0a5" },
};

const drawn = (async () => {
  for (const [index, figure] of document.querySelectorAll("figure.diagram").entries()) {
    let drawings = "";
    for (const [theme, { box, note, text, line, ...ground }] of Object.entries(PALETTES)) {
      mermaid.initialize({
        startOnLoad: false,
        theme: "base",
        fontFamily: getComputedStyle(figure).fontFamily,
        sequence: { mirrorActors: false, width: 110, height: 44, actorMargin: 24, diagramMarginX: 8 },
        themeVariables: {
          ...ground,
          primaryColor: box,
          primaryBorderColor: "#2f81dc",
          primaryTextColor: text,
          lineColor: line,
          noteBkgColor: note,
          noteBorderColor: "#c88214",
          noteTextColor: text,
          edgeLabelBackground: ground.background,
          clusterBkg: ground.background,
          clusterBorder: line,
        },
      });
      const { svg } = await mermaid.render(`diagram-${index}-${theme}`, figure.textContent);
      drawings += `<div class="only-${theme}">${svg}</div>`;
    }
    figure.innerHTML = drawings;
    // It shrinks to fit while its labels can still be read, and scrolls from there.
    for (const svg of figure.querySelectorAll("div > svg")) svg.style.minWidth = `${0.6 * svg.viewBox.baseVal.width}px`;
  }
})();
