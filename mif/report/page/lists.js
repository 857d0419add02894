// Paginated lists and filter summaries. Only the first rows are in the DOM, so its size does not grow with the bundle.

const INITIAL_ROW_COUNT = 50;
const ADDITIONAL_ROW_COUNT = 200;
const PRINTED_ROW_COUNT = 2000;

/**
 * Render the first `items`, with a count and a button if there are more. `limitParam` names the URL parameter that has
 * the row limit. `renderItems` returns a list or table element for an array of items.
 */
function renderPaginated(items, { params, limitParam, renderItems }) {
  const requestedLimit = Number(params[limitParam]);
  const screenLimit = requestedLimit > 0 ? requestedLimit : INITIAL_ROW_COUNT;
  const limit = isPrinting ? Math.max(screenLimit, PRINTED_ROW_COUNT) : screenLimit;
  const rowCount = Math.min(items.length, limit);
  const list = setAttributes(renderItems(items.slice(0, rowCount)), { "data-list": limitParam });
  if (rowCount === items.length) {
    return list;
  }
  const additionalCount = Math.min(ADDITIONAL_ROW_COUNT, items.length - rowCount);
  const button = createElement("button", `Show ${formatNumber(additionalCount)} more`);
  button.addEventListener("click", () => showMoreRows(params, limitParam, rowCount));
  const summary = `The first ${formatNumber(rowCount)} of ${formatNumber(items.length)}.`;
  const printHint = isPrinting && " Filter the list to print the other rows.";
  return [list, createElement("p.pagination", summary, printHint, " ", button)];
}

/** Render like `renderPaginated`, or a placeholder if there are no `items`. */
function renderPaginatedOrPlaceholder(items, options) {
  return items.length > 0 ? renderPaginated(items, options) : createElement("p.muted", "None.");
}

/** Extend a list that shows `rowCount` rows, and focus the first new row. */
function showMoreRows(params, limitParam, rowCount) {
  const { view } = getRoute();
  const hash = buildHash(view, { ...params, [limitParam]: rowCount + ADDITIONAL_ROW_COUNT });
  history.replaceState(history.state, "", hash);
  renderRoute();
  const list = getViewSection(view).querySelector(`[data-list="${limitParam}"]`);
  const rows = (list.tBodies?.[0] ?? list).children;
  rows[rowCount].querySelector("a")?.focus();
}

/**
 * Describe what `view` shows in text, which unlike the controls is also printed. `filters` has content for each active
 * filter and a falsy value for each inactive one. Without `count`, only `note` is shown.
 */
function updateFilterSummary(view, { count, filters, note }) {
  const activeFilters = filters.filter(Boolean).map((filter) => createElement("strong", filter));
  let summary = count && [count, "."];
  if (count && activeFilters.length > 0) {
    const clearLink = createElement("span.screen-only", " ", createLink(buildHash(view), "Clear the filters"));
    summary = [count, ", filtered by ", joinContent(activeFilters, ", "), ".", clearLink];
  }
  setContent(getViewSection(view).querySelector(".filter-summary"), summary, note);
}

/** Render `label` with the quoted `value`. Return null if the filter is not set. */
function renderFilter(label, value) {
  return value ? [`${label} “`, createElement("bdi", value), "”"] : null;
}

/** Render the filter for a requirement, with its text or, if it is unknown, its id. Return null if it is not set. */
function renderRequirementFilter(requirementId) {
  const requirement = getOwnProperty(data.requirements, requirementId);
  return renderFilter("the requirement", requirement ? renderMessage(requirement.text) : requirementId);
}

/** Return a phrase such as "3 of 10 findings", or "10 findings" if `count` equals `total`. */
function formatCountOfTotal(count, total, noun) {
  return count === total ? formatCount(total, noun) : `${formatNumber(count)} of ${formatCount(total, noun)}`;
}
