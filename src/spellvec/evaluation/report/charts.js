function drawChart(id, xaxis, yaxis, extras = () => ({})) {
  if (!charts[id].length) {
    byId(id).className = "";
    byId(id).textContent = "These models have nothing to show here.";
    return;
  }
  const traces = charts[id].map(({ colour, ...trace }, number) => {
    const sibling = charts[id].slice(0, number).some((other) => other.colour === colour);
    const line = { color: COLOURS[colour % COLOURS.length], dash: sibling ? "dot" : "solid" };
    return { ...trace, line, ...extras(trace) };
  });
  Plotly.newPlot(id, traces, { xaxis, yaxis, showlegend: true, legend: { orientation: "h", y: 1, yanchor: "bottom" }, margin: { t: 20, r: 10 } }, SETTINGS);
}

const titled = (text, more) => ({ title: { text }, ...more });
drawChart("typos", titled("Typos", { dtick: 1 }), titled("Accuracy", { range: [-0.03, 1.03], tickformat: ".0%" }));
drawChart("spectrum", titled("Dimensions"), titled("Share of the variance", { tickformat: ".0%" }));
drawChart("training", titled("Share of the run", { tickformat: ".0%" }), titled("Loss", { type: "log" }), ({ y }) => ({
  x0: 1 / y.length,
  dx: 1 / y.length,
}));
