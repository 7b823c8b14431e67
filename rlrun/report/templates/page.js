// Plotly's toolbar would otherwise offer to upload a chart.
const config = { responsive: true, displaylogo: false, showSendToCloud: false };

for (const plot of document.querySelectorAll(".plot")) {
  const figure = JSON.parse(plot.querySelector("script").textContent);
  Plotly.newPlot(plot, figure.data, figure.layout, config);
}

for (const box of document.querySelectorAll(".ranking input")) {
  box.addEventListener("change", () => {
    for (const plot of box.closest(".ranking").querySelectorAll(".plot")) {
      const traces = plot.data.flatMap((trace, index) => (trace.meta === Number(box.value) ? [index] : []));
      if (traces.length) Plotly.restyle(plot, { visible: box.checked }, traces);
    }
  });
}
