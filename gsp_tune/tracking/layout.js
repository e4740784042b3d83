// Runs before MLflow's UI, and makes each experiment's prepared layout this browser's own saved
// view. As a shared view, the UI would forget it on Back and on reload.
function prepare(layouts, newest) {
  for (const [id, text] of Object.entries(layouts)) {
    const { searchFilter } = JSON.parse(text);
    const leaveOlderSweep = () => {
      if (isOtherSweep(filterInAddress(id), searchFilter)) clearAddress(id);
    };
    if (saveLayout(id, text)) clearAddress(id);
    leaveOlderSweep();
    addEventListener("popstate", leaveOlderSweep); // Back can lead to an older sweep's address.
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

// Returns whether it has saved the layout. Until the next sweep, the user's changes to it stay.
function saveLayout(id, text) {
  const seen = `gsp-tune.layout.${id}`;
  const key = `MLflowLocalStorage-1.1-ExperimentPage-["${id}"]-ReactComponentState`;
  const saved = JSON.parse(localStorage.getItem(key) ?? "{}");
  const layout = JSON.parse(text);
  // A tab that is still open on an older sweep saves its own view whenever it is used. That view
  // has the older sweep's filter, or has never heard of the runs that this layout unfolds.
  const isStale =
    isOtherSweep(saved.searchFilter, layout.searchFilter) ||
    Object.keys(layout.runsExpanded).some((run) => !(run in (saved.runsExpanded ?? {})));
  if (localStorage.getItem(seen) === text && !isStale) return false;
  // Columns and charts that the user has added are kept.
  for (const part of ["selectedColumns", "compareRunCharts", "compareRunSections"]) {
    const ours = new Set(layout[part].map((item) => item.uuid ?? item));
    layout[part].push(...(saved[part] ?? []).filter((item) => !ours.has(item.uuid ?? item)));
  }
  localStorage.setItem(key, JSON.stringify({ ...saved, ...layout }));
  localStorage.setItem(seen, text);
  return true;
}

// Whether `filter` asks for one sweep, and for another than `newestFilter` does.
function isOtherSweep(filter, newestFilter) {
  return /^tags\.`gsp_tune\.sweep` = '/.test(filter ?? "") && !filter.startsWith(newestFilter);
}

function filterInAddress(id) {
  const [page, query] = location.hash.split("?");
  return page === runsPage(id) ? new URLSearchParams(query).get("searchFilter") : null;
}

// The UI prefers the address's filter and order to the saved ones, and would save them over those.
function clearAddress(id) {
  if (location.hash.split("?")[0] === runsPage(id)) {
    history.replaceState(history.state, "", `${runsPage(id)}?workflowType=machine_learning`);
  }
}

function runsPage(id) {
  return `#/experiments/${id}/runs`;
}
