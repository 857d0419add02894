// The charts of the Freshness view. Both count concepts in bins, so that no concept is hidden behind another. Each bin
// is a link to its concepts.

// Maps each kind of due event to its label, in display order.
const DUE_KIND_LABELS = { review: "review", gc: "archiving", compress: "compression" };
const DUE_KINDS = Object.keys(DUE_KIND_LABELS);
const MILLISECONDS_PER_DAY = 86_400_000;

/** Return the month of an ISO 8601 date, as YYYY-MM. */
function getMonth(isoDate) {
  return isoDate.slice(0, "YYYY-MM".length);
}

/** Return a YYYY-MM `month` in a form such as "Sep 2026". An invalid value from the URL is returned unchanged. */
function formatMonth(month, { includeYear = true } = {}) {
  const firstDay = new Date(`${month}-01T00:00:00Z`);
  if (Number.isNaN(firstDay.getTime())) {
    return month;
  }
  const year = includeYear ? "numeric" : undefined;
  return firstDay.toLocaleDateString("en-US", { month: "short", year, timeZone: "UTC" });
}

/** Return the months from the time of the audit to the end of the forecast horizon. */
function getForecastMonths() {
  const startTime = Date.parse(data.now);
  const months = new Set();
  for (let day = 0; day <= data.horizonDays; day++) {
    months.add(getMonth(new Date(startTime + day * MILLISECONDS_PER_DAY).toISOString()));
  }
  return [...months];
}

/** Render the name of a kind of due event, after a dot in its color. */
function renderDueKind(kind) {
  return createElement(`span.dot.${kind}`, DUE_KIND_LABELS[kind]);
}

/** Render the stacked bar for the `events` of `month`, as a link that toggles the month filter. */
function renderMonthBar(month, events, { maxCount, params }) {
  const counts = countBy(events, (event) => event.kind);
  const segments = DUE_KINDS.filter((kind) => counts.has(kind)).map((kind) => {
    const segment = createElement(`span.bar-segment.${kind}`);
    segment.style.setProperty("--fraction", counts.get(kind) / maxCount);
    return segment;
  });
  const isSelected = month === params.month;
  const hash = buildFilterHash("freshness", params, { month: isSelected ? "" : month });
  const label = events.length.toLocaleString("en-US", { notation: "compact" });
  return setAttributes(createLink(hash, createElement("span.bar-count", label), segments), {
    "aria-label": `${formatMonth(month)}: ${events.length} due`,
    "aria-current": isSelected,
    "data-key": month,
    "data-scroll-target": "due-lists",
  });
}

/** Render a bar chart of `upcomingEvents` by month, with its legend. */
function renderMonthChart(upcomingEvents, params) {
  if (upcomingEvents.length === 0) {
    return createElement("p.muted", "Nothing becomes due within a year.");
  }
  const eventsByMonth = Map.groupBy(upcomingEvents, (event) => getMonth(event.date));
  const maxCount = Math.max(...Array.from(eventsByMonth.values(), (events) => events.length));
  const columns = getForecastMonths().map((month, index) => {
    const events = eventsByMonth.get(month);
    const [year, monthNumber] = month.split("-");
    const showsYear = index === 0 || monthNumber === "01";
    return createElement(
      "li",
      createElement("div.bar", events && renderMonthBar(month, events, { maxCount, params })),
      createElement("span", formatMonth(month, { includeYear: false })),
      createElement("span", showsYear && year),
    );
  });
  const kinds = DUE_KINDS.filter((kind) => upcomingEvents.some((event) => event.kind === kind));
  return [createElement("ol.month-chart", columns), createElement("p.legend", kinds.map(renderDueKind))];
}

/** Render a cell of the heatmap as a link to its `count` concepts, or an empty cell if there are none. */
function renderHeatmapCell({ strengthBin, ageBin, count, maxCount }) {
  if (!count) {
    return createElement("td");
  }
  const hash = buildHash("concepts", { strength: strengthBin.label, age: ageBin.label });
  const link = createLink(hash, formatNumber(count));
  link.style.setProperty("--intensity", Math.sqrt(count / maxCount));
  link.className = strengthBin.high <= WEAK_THRESHOLD ? "fail" : "strong";
  link.ariaLabel = `${formatCount(count, "concept")} of strength ${strengthBin.label}, unused for ${ageBin.label} days`;
  return createElement("td", link);
}

/** Render the header of a heatmap row, with the names of the thresholds at its upper boundary. */
function renderStrengthHeader(strengthBin) {
  const thresholdNames = Object.keys(data.thresholds).filter((name) => data.thresholds[name] === strengthBin.high);
  const note = thresholdNames.length > 0 && createElement("small", `below ${thresholdNames.join(", ")}`);
  return setAttributes(createElement("th", strengthBin.label, note), { scope: "row" });
}

/** Render a table that counts the concepts by strength and time since their last use, with the strongest in the top row. */
function renderHeatmap() {
  const plottedConcepts = concepts.filter(hasStrength);
  if (plottedConcepts.length === 0) {
    return createElement("p.muted", "No concept has a known strength.");
  }
  const getCellIndex = (rowIndex, columnIndex) => rowIndex * AGE_BINS.length + columnIndex;
  const counts = countBy(plottedConcepts, (concept) =>
    getCellIndex(findBinIndex(STRENGTH_BINS, concept.strength), findBinIndex(AGE_BINS, concept.age)),
  );
  const maxCount = Math.max(...counts.values());
  const rows = STRENGTH_BINS.map((strengthBin, rowIndex) => {
    const cells = AGE_BINS.map((ageBin, columnIndex) => {
      const count = counts.get(getCellIndex(rowIndex, columnIndex));
      return renderHeatmapCell({ strengthBin, ageBin, count, maxCount });
    });
    return createElement("tr", renderStrengthHeader(strengthBin), cells);
  });
  const ageHeaders = AGE_BINS.map((ageBin) => setAttributes(createElement("th", ageBin.label), { scope: "col" }));
  const footer = createElement("tfoot", createElement("tr", createElement("th", "days unused"), ageHeaders));
  const tombstoneCount = concepts.filter(isArchived).length;
  const legend = createElement(
    "p.legend",
    createLink(buildHash("concepts"), "All concepts, weakest first"),
    tombstoneCount > 0 && createElement("span", `Excludes ${formatCount(tombstoneCount, "tombstone")}.`),
  );
  return [createElement("table.heatmap", createElement("tbody", rows.reverse()), footer), legend];
}
