// Runs before MLflow's UI, and makes each experiment's prepared layout this browser's own saved
// view. As a shared view, the UI would forget it on Back and on reload.
function prepare(layouts, newest) {
  for (const [id, text] of Object.entries(layouts)) {
    const seen = `gsp-tune.layout.${id}`;
    if (localStorage.getItem(seen) === text) continue; // Until the next sweep, the user's stays.
    const key = `MLflowLocalStorage-1.1-ExperimentPage-["${id}"]-ReactComponentState`;
    const saved = JSON.parse(localStorage.getItem(key) ?? "{}");
    const layout = JSON.parse(text);
    // Columns and charts that the user has added are kept.
    for (const part of ["selectedColumns", "compareRunCharts", "compareRunSections"]) {
      const ours = new Set(layout[part].map((item) => item.uuid ?? item));
      layout[part].push(...(saved[part] ?? []).filter((item) => !ours.has(item.uuid ?? item)));
    }
    localStorage.setItem(key, JSON.stringify({ ...saved, ...layout }));
    localStorage.setItem(seen, text);
    // A reloaded address holds the last sweep's filter, which the UI would save over this layout.
    const runsPage = `#/experiments/${id}/runs`;
    if (location.hash.split("?")[0] === runsPage) {
      history.replaceState(null, "", `${runsPage}?workflowType=machine_learning`);
    }
  }
  // Left to itself, a new browser opens on language models, with a chat panel over the runs.
  const first = {
    "mlflow.workflowType_v1": "machine_learning",
    "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": true,
  };
  for (const [key, value] of Object.entries(first)) {
    if (localStorage.getItem(key) === null) localStorage.setItem(key, JSON.stringify(value));
  }
  if (newest && !location.hash) history.replaceState(null, "", newest);
}
