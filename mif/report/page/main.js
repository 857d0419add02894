// Registers the two views that the template has already rendered, and starts the page.

// The results of `get_filter_status` for a requirement that is not met.
const UNMET_STATUS_LABELS = {
  fail: "Failing MUSTs",
  repeated: "Repeating their findings",
  recommendation: "Unmet recommendations",
  partial: "Partly met",
  separate: "Unmet in OKF 0.3, which is evaluated separately",
};

/** Hide the rows of the Requirements view that do not match `status` and `strength`, and highlight the row `id`. */
function filterRequirementsView({ status, strength, id }) {
  const statuses = status === "unmet" ? Object.keys(UNMET_STATUS_LABELS) : [status];
  const rows = [...document.querySelectorAll(".requirement")];
  for (const row of rows) {
    const matchesStatus = !status || statuses.includes(row.dataset.status);
    const matchesStrength = !strength || strength === row.dataset.strength;
    row.hidden = !(matchesStatus && matchesStrength);
    row.classList.toggle("targeted", row.id === id);
  }
  const visibleRows = rows.filter((row) => !row.hidden);
  const counts = countBy(visibleRows, (row) => row.dataset.status);
  const phrases = Object.entries(UNMET_STATUS_LABELS).map(
    ([name, label]) => counts.has(name) && `${label}: ${counts.get(name)}`,
  );
  updateFilterSummary("requirements", {
    count: formatCountOfTotal(visibleRows.length, rows.length, "requirement"),
    filters: [renderFilter("status", status), renderFilter("strength", strength)],
    note: createElement("span.details", joinContent(phrases, " · ")),
  });
}

// The Conformance view is static.
viewRenderers.conformance = () => {};
viewRenderers.requirements = filterRequirementsView;

// The template hides the controls that do not work without JavaScript.
for (const element of document.querySelectorAll("nav, form")) {
  element.hidden = false;
}
document.body.classList.add("has-script");
startNavigation();
