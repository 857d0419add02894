// The Concepts view: a table of all concepts that can be sorted, filtered and searched.

const STRENGTH_DECIMALS = 4;
// The tiers policy has no GC threshold.
const WEAK_THRESHOLD = data.thresholds.GC ?? data.thresholds.working;
// The bins of the heatmap. Their labels are also the values of the `strength` and `age` URL parameters.
const STRENGTH_BINS = createBins(
  [...new Set([0, ...Object.values(data.thresholds), 0.6, 0.9, 1])].sort((left, right) => left - right),
);
const AGE_BINS = createBins([0, 7, 30, 90, 365, Infinity]);
// Greater than any strength, so that concepts without one come last in both directions.
const NO_STRENGTH_SORT_KEY = 2;
// Maps each value of the `sort` parameter to its sort key. The sort is stable, and `concepts` is in path order.
const SORT_KEYS = {
  weakest: (concept) => (hasStrength(concept) ? concept.strength : NO_STRENGTH_SORT_KEY),
  strongest: (concept) => (hasStrength(concept) ? -concept.strength : NO_STRENGTH_SORT_KEY),
  related: (concept) => -countRelationships(concept),
  findings: (concept) => -concept.findings.length,
  path: () => 0,
};
const MARK_CLASSES = { stale: "partial", expired: "partial", unreadable: "fail" };
const sortedConceptsCache = {};

/** Return the intervals between consecutive `boundaries`, which are in ascending order. */
function createBins(boundaries) {
  return boundaries.slice(1).map((high, index) => {
    const low = boundaries[index];
    return { low, high, label: high === Infinity ? `${low}+` : `${low}–${high}` };
  });
}

/** Return the index of the bin that contains `value`. A boundary belongs to the higher bin. */
function findBinIndex(bins, value) {
  return bins.findLastIndex((bin) => value >= bin.low);
}

/** Return whether `concept` has a known strength and is not a tombstone. */
function hasStrength(concept) {
  return concept.strength !== null && !isArchived(concept);
}

function countRelationships(concept) {
  return concept.incomingEdges.length + concept.outgoingEdges.length;
}

/** Return those of `requiredKeys` that `concept` does not have. */
function getMissingKeys(concept, requiredKeys) {
  return requiredKeys.filter((key) => concept.missingKeys.includes(key));
}

/** Render the title of `concept` as a link to its File view. */
function renderConceptLink(concept) {
  const title = createElement(isArchived(concept) ? "bdi.archived" : "bdi", concept.title);
  return createLink(buildHash("file", { path: concept.path }), title);
}

/** Render a tag for each mark of `concept`, such as "pinned". */
function renderMarks(concept) {
  return concept.marks.map((mark) => [" ", createTag(mark, MARK_CLASSES[mark])]);
}

/** Render the linked title, the marks and the path of `concept`. */
function renderConceptName(concept) {
  return [renderConceptLink(concept), renderMarks(concept), createElement("span.path", renderPath(concept.path))];
}

/** Render frontmatter keys as code, separated by commas. */
function renderKeys(keys) {
  const elements = keys.map((key) => createElement("code", key));
  return joinContent(elements, ", ");
}

/** Return the CSS class that colors `strength` according to the thresholds. */
function getStrengthClass(strength) {
  if (strength < WEAK_THRESHOLD) {
    return "fail";
  }
  return strength < data.thresholds.compress ? "partial" : "strong";
}

/** Render the strength of `concept` as a meter and a number, or a placeholder if it has none. */
function renderStrength(concept) {
  if (!hasStrength(concept)) {
    return createElement("span.muted", isArchived(concept) ? "–" : "unknown");
  }
  const meter = createMeter(concept.strength, getStrengthClass(concept.strength));
  return createElement("span.gauge", meter, concept.strength.toFixed(STRENGTH_DECIMALS));
}

/** Return the concepts in `order`, a key of `SORT_KEYS`. The result is cached and must not be modified. */
function getSortedConcepts(order) {
  const getSortKey = SORT_KEYS[order];
  sortedConceptsCache[order] ??= concepts.toSorted((left, right) => getSortKey(left) - getSortKey(right));
  return sortedConceptsCache[order];
}

/** Return the `candidates` whose title or path contains each word of `query`, the best matches first. */
function searchConcepts(candidates, query) {
  const phrase = normalizeForSearch(query);
  const words = phrase.split(" ");
  const exactMatches = [];
  const prefixMatches = [];
  const titleMatches = [];
  const pathMatches = [];
  for (const concept of candidates) {
    concept.searchTitle ??= normalizeForSearch(concept.title);
    const title = concept.searchTitle;
    const path = getSearchPath(concept);
    if (!words.every((word) => title.includes(word) || path.includes(word))) {
      continue;
    }
    if (title === phrase || path === phrase) {
      exactMatches.push(concept);
    } else if (title.startsWith(phrase)) {
      prefixMatches.push(concept);
    } else if (words.every((word) => title.includes(word))) {
      titleMatches.push(concept);
    } else {
      pathMatches.push(concept);
    }
  }
  return [...exactMatches, ...prefixMatches, ...titleMatches, ...pathMatches];
}

/** Return the concepts that match the URL parameters, in display order. */
function filterConcepts({ sort, find, level, strength, age, requirement }) {
  const getBinLabel = (bins, value) => bins[findBinIndex(bins, value)].label;
  let matches = getSortedConcepts(getOwnProperty(SORT_KEYS, sort) ? sort : "weakest");
  if (level) {
    matches = matches.filter((concept) => concept.level === Number(level));
  }
  if (requirement) {
    const conceptIndexes = new Set(getOwnProperty(data.requirements, requirement)?.conceptIndexes);
    matches = matches.filter((concept) => conceptIndexes.has(concept.index));
  }
  if (strength) {
    matches = matches.filter(
      (concept) => hasStrength(concept) && getBinLabel(STRENGTH_BINS, concept.strength) === strength,
    );
  }
  if (age) {
    matches = matches.filter((concept) => hasStrength(concept) && getBinLabel(AGE_BINS, concept.age) === age);
  }
  return find?.trim() ? searchConcepts(matches, find) : matches;
}

/** Return the columns of the table. With `requiredKeys`, one column shows which of them each concept is missing. */
function getConceptColumns(requiredKeys) {
  const formatNonZero = (count) => (count > 0 ? formatNumber(count) : null);
  return [
    { label: "Concept", classes: "name", renderCell: renderConceptName },
    requiredKeys && {
      label: "Missing keys",
      classes: "labelled",
      renderCell: (concept) => renderKeys(getMissingKeys(concept, requiredKeys)),
    },
    { label: "Strength", classes: "compact", renderCell: renderStrength },
    { label: "Type", classes: "compact", renderCell: (concept) => concept.type && createElement("bdi", concept.type) },
    data.levelKeys && { label: "Level", classes: "number.labelled", renderCell: (concept) => concept.level },
    { label: "Findings", classes: "number.labelled", renderCell: (concept) => formatNonZero(concept.findings.length) },
    {
      label: "Relationships",
      classes: "number.labelled",
      renderCell: (concept) => (isUnreadable(concept) ? "unknown" : formatNonZero(countRelationships(concept))),
    },
  ].filter(Boolean);
}

/** Render the Concepts view for the URL parameters `params`. */
function renderConceptsView(params) {
  const matches = filterConcepts(params);
  updateFilterSummary("concepts", {
    count: formatCountOfTotal(matches.length, concepts.length, "concept"),
    filters: [
      renderRequirementFilter(params.requirement),
      renderFilter("title or path", params.find),
      params.level && `level ${params.level}`,
      params.strength && `strength ${params.strength}`,
      params.age && `unused for ${params.age} days`,
    ],
  });
  const columns = getConceptColumns(getOwnProperty(data.requirements, params.requirement)?.requiredKeys);
  const renderItems = (items) => renderTable(columns, items);
  setContent(
    getElement("concepts-list"),
    matches.length > 0 && renderPaginated(matches, { params, limitParam: "show", renderItems }),
  );
}

viewRenderers.concepts = renderConceptsView;
