// The Freshness view: the pages that are due for a review, archiving or compression, now or within the forecast.

const REASON_LABELS = {
  weak: { current: "its strength is below the threshold", upcoming: "its strength will be below the threshold" },
  ttl: { current: "its ttl has expired", upcoming: "its ttl will expire" },
  old: { current: "it is long and old", upcoming: "it is long and will be old" },
};
// The "cited" hold is rendered by `renderCitingConcepts`.
const HOLD_LABELS = {
  edited: "recently edited",
  used: "recently used",
  pending: "not valid yet",
  successor: "supersedes a live concept",
  restored: "recently restored",
  "read-only": "in a read-only namespace",
};
const DUE_STATE_LABELS = { gc: "could be archived", compress: "could be compressed" };
const MAX_CITING_LINKS = 3;
const DUE_DATE_COLUMN = { label: "From", classes: "compact", renderCell: renderDueDate };
const DUE_KIND_COLUMN = { label: "Due for", classes: "compact", renderCell: (event) => renderDueKind(event.kind) };
const DUE_COLUMNS = [
  { label: "Page", classes: "name", renderCell: (event) => renderConceptName(event.concept) },
  DUE_KIND_COLUMN,
  { label: "Current strength", classes: "compact", renderCell: (event) => renderStrength(event.concept) },
  { label: "Reason", classes: "reason", renderCell: (event) => renderDueReason(event, MAX_CITING_LINKS) },
];
const STALE_COLUMNS = [
  { label: "Page", classes: "name", renderCell: (event) => renderConceptName(event.concept) },
  { label: "Owner", classes: "labelled", renderCell: (event) => event.owners && createElement("bdi", event.owners) },
  { label: "Reason", classes: "explanation", renderCell: (event) => createElement("bdi", event.explanation) },
];

function isDueNow(event) {
  return event.days === 0;
}

/** Render links to at most `maxLinks` of the concepts that cite `concept`, and a link to the rest. */
function renderCitingConcepts(concept, maxLinks) {
  const links = concept.citedBy.slice(0, maxLinks).map((index) => renderConceptLink(files[index]));
  if (links.length === 0) {
    return "cited by a local or excluded concept";
  }
  const content = ["cited by ", joinContent(links, ", ")];
  const omittedCount = concept.citedBy.length - links.length;
  if (omittedCount > 0) {
    content.push(" and ", createLink(buildHash("file", { path: concept.path }), `${formatNumber(omittedCount)} more`));
  }
  return content;
}

/** Render the holds that prevent `concept` from being archived. */
function renderHolds(concept, maxCitingLinks) {
  const labels = concept.holds.map((hold) =>
    hold === "cited" ? renderCitingConcepts(concept, maxCitingLinks) : HOLD_LABELS[hold],
  );
  return createElement("span.holds", createTag("held", "manual"), " ", joinContent(labels, "; "));
}

/** Render why `event` is due and, for archiving, the holds on its concept. */
function renderDueReason(event, maxCitingLinks) {
  const { concept, kind, reasons } = event;
  if (kind === "review") {
    const owners = event.owners && createElement("span.path", "owner: ", createElement("bdi", event.owners));
    return [createElement("bdi", event.explanation), owners];
  }
  const tense = isDueNow(event) ? "current" : "upcoming";
  const description = reasons.map((reason) => REASON_LABELS[reason][tense]).join(", and ");
  const isHeld = kind === "gc" && concept.holds.length > 0;
  return [description, isHeld && renderHolds(concept, maxCitingLinks)];
}

function renderDueDate({ date, days }) {
  return [date, createElement("span.path", `within ${formatCount(days, "day")}`)];
}

/** Render a heading with the number of pages in `events`, and a paginated table of the events. */
function renderDueList(events, { title, columns, params, limitParam }) {
  const conceptCount = new Set(events.map((event) => event.concept)).size;
  const renderItems = (items) => renderTable(columns, items);
  return [
    createElement("h2", title, " ", createElement("span.details", formatCount(conceptCount, "page"))),
    renderPaginatedOrPlaceholder(events, { params, limitParam, renderItems }),
  ];
}

/** Render a sentence that counts the events of `kind`, now and within `forecastDays`. Return null if there are none. */
function renderKindSummary(kind, forecastDays) {
  const events = dueEvents.filter((event) => event.kind === kind && event.days <= forecastDays);
  if (events.length === 0) {
    return null;
  }
  const currentEvents = events.filter(isDueNow);
  const upcomingCount = events.length - currentEvents.length;
  const state = DUE_STATE_LABELS[kind];
  if (currentEvents.length === 0) {
    return [
      createElement("strong", `None ${state}`),
      ` yet; ${formatNumber(upcomingCount)} within ${forecastDays} days.`,
    ];
  }
  const heldCount = kind === "gc" ? currentEvents.filter((event) => event.concept.holds.length > 0).length : 0;
  return [
    createElement("strong", `${formatNumber(currentEvents.length)} ${state}`),
    heldCount > 0 && ` (${formatNumber(heldCount)} held)`,
    upcomingCount > 0 && `; ${formatNumber(upcomingCount)} more within ${forecastDays} days`,
    ".",
  ];
}

/** Render the counts of the candidates. The `kind` and `month` filters do not apply to them. */
function renderForecastSummary(forecastDays) {
  const sentences = Object.keys(DUE_STATE_LABELS).map((kind) => renderKindSummary(kind, forecastDays));
  const unknownCount = concepts.filter((concept) => concept.strength === null).length;
  if (unknownCount > 0) {
    sentences.push(
      `The strength of ${formatCount(unknownCount, "concept")} is unknown (local, unreadable, or no valid timestamps).`,
    );
  }
  return joinContent(sentences, " ");
}

/** Compare two events by their ISO 8601 dates. */
function compareByDate(left, right) {
  if (left.date === right.date) {
    return 0;
  }
  return left.date < right.date ? -1 : 1;
}

/** Compare two events by kind, and then by the strength of their concepts. */
function compareByKindAndStrength(left, right) {
  return DUE_KINDS.indexOf(left.kind) - DUE_KINDS.indexOf(right.kind) || left.concept.strength - right.concept.strength;
}

/** Show `month` as the value of the forecast period, so that choosing any period is a change, which clears it. */
function updateMonthOption(month) {
  const select = getViewSection("freshness").querySelector("[name=within]");
  select.querySelector("option[disabled]")?.remove();
  if (month) {
    const option = setAttributes(createElement("option", formatMonth(month)), { disabled: "", value: "month" });
    select.append(option);
    option.selected = true;
  }
}

/** Render the Freshness view for the URL parameters `params`. A `month` replaces the forecast period. */
function renderFreshnessView(params) {
  const { kind, month } = params;
  const requestedDays = Number(params.within);
  const forecastDays = requestedDays > 0 ? Math.min(requestedDays, data.horizonDays) : data.defaultForecastDays;
  const events = dueEvents.filter((event) => !kind || event.kind === kind);
  const upcomingEvents = events.filter((event) => !isDueNow(event));
  const isInPeriod = (event) => (month ? event.date.startsWith(month) : event.days <= forecastDays);
  const periodEvents = upcomingEvents.filter(isInPeriod).sort(compareByDate);
  const currentEvents = month ? [] : events.filter(isDueNow);
  const staleEvents = currentEvents.filter((event) => event.kind === "review");
  const candidateEvents = currentEvents.filter((event) => event.kind !== "review").sort(compareByKindAndStrength);

  updateMonthOption(month);
  setContent(getElement("forecast-summary"), renderForecastSummary(forecastDays));
  setContent(getElement("month-chart"), renderMonthChart(upcomingEvents, params));
  // No parameter affects the heatmap, so it is rendered only once.
  if (!getElement("heatmap").hasChildNodes()) {
    setContent(getElement("heatmap"), renderHeatmap());
  }
  updateFilterSummary("freshness", {
    count: kind || month ? `${formatNumber(currentEvents.length + periodEvents.length)} due` : null,
    filters: [getOwnProperty(DUE_KIND_LABELS, kind) ?? kind, month && formatMonth(month)],
  });
  setContent(
    getElement("due-lists"),
    !month &&
      (!kind || kind === "review") &&
      renderDueList(staleEvents, { title: "Stale now", columns: STALE_COLUMNS, params, limitParam: "showStale" }),
    renderDueList(periodEvents, {
      title: month ? `Due in ${formatMonth(month)}` : `Due within ${forecastDays} days`,
      columns: [DUE_DATE_COLUMN, ...DUE_COLUMNS],
      params,
      limitParam: "showComing",
    }),
    !month &&
      kind !== "review" &&
      renderDueList(candidateEvents, { title: "Candidates now", columns: DUE_COLUMNS, params, limitParam: "showNow" }),
  );
}

viewRenderers.freshness = renderFreshnessView;
