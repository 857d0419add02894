// The File view: the findings and due events of one file and, if it is a concept, its relationships.

const FILE_DUE_COLUMNS = [
  DUE_KIND_COLUMN,
  { label: "When", classes: "compact", renderCell: (event) => (isDueNow(event) ? "now" : `from ${event.date}`) },
  { label: "Reason", classes: "name", renderCell: (event) => renderDueReason(event, Infinity) },
];

/** Allow scripts to focus `element` without adding it to the tab order, and return it. */
function makeFocusable(element) {
  return setAttributes(element, { tabindex: -1 });
}

/** Render the type, strength and level of `concept`, and the keys that it needs for the next level. */
function renderConceptDetails(concept) {
  // Level 0 is caused by errors, so the first level that depends on additional keys is 2.
  const nextLevel = Math.max(concept.level, 1) + 1;
  const missingKeys = getMissingKeys(concept, data.levelKeys?.[nextLevel] ?? EMPTY);
  const details = [
    concept.type && createElement("bdi", concept.type),
    concept.created && `created ${concept.created}`,
    hasStrength(concept) &&
      `strength ${concept.strength.toFixed(STRENGTH_DECIMALS)}, unused for ${formatCount(concept.age, "day")}`,
    isUnreadable(concept) && "its keys are unknown, because its frontmatter cannot be read",
    data.levelKeys && `level ${concept.level}`,
    missingKeys.length > 0 && [`level ${nextLevel} requires `, renderKeys(missingKeys)],
  ];
  return createElement("p.details", joinContent(details, " · "));
}

/** Render the findings of `file` in line order, and highlight the first one on the line `params.line`. */
function renderFileFindings(file, params) {
  const sortedFindings = file.findings.toSorted((left, right) => left.line - right.line);
  const targetIndex = sortedFindings.findIndex((finding) => finding.line === Number(params.line));
  const renderRow = (finding, index) => {
    const row = renderFinding(finding, createElement("span.location", `line ${finding.line}`));
    row.classList.toggle("targeted", index === targetIndex);
    return makeFocusable(row);
  };
  // The list must be long enough to include the highlighted finding.
  const rowLimit = Math.max(Number(params.show) || INITIAL_ROW_COUNT, targetIndex + 1);
  const list = renderPaginatedOrPlaceholder(sortedFindings, {
    params: { ...params, show: rowLimit },
    limitParam: "show",
    renderItems: (items) => createElement("ul.findings", items.map(renderRow)),
  });
  return [createElement("h3", "Findings"), list];
}

/** Render the requirements that `concept` violates without a finding, and highlight `params.requirement`. */
function renderUnmetRequirements(concept, params) {
  const entries = Object.entries(data.requirements).filter(([, { conceptIndexes }]) =>
    conceptIndexes.includes(concept.index),
  );
  const rows = entries.map(([id, { text, requiredKeys, violation }]) => {
    const reason = requiredKeys
      ? ["it lacks ", renderKeys(getMissingKeys(concept, requiredKeys))]
      : renderMessage(violation);
    const link = createLink(buildHash("requirements", { id }), renderMessage(text));
    const row = createElement("li", createElement("p.message", reason), createElement("p.details", link));
    row.classList.toggle("targeted", id === params.requirement);
    return makeFocusable(row);
  });
  return rows.length > 0 && [createElement("h3", "Unmet requirements"), createElement("ul.violations", rows)];
}

/** Render the due events of `file`, if it has any. */
function renderDueEvents(file) {
  return file.dueEvents.length > 0 && [createElement("h3", "Freshness"), renderTable(FILE_DUE_COLUMNS, file.dueEvents)];
}

/** Render a relationship. An `endpoint` outside the audit is a string, and is not linked. */
function renderEdge({ relation, endpoint }) {
  const name =
    typeof endpoint === "string"
      ? [createElement("code", endpoint), " ", createTag("not in this audit")]
      : renderConceptName(endpoint);
  return createElement("li", createElement("bdi.relation", relation), " ", createElement("span", name));
}

/** Render a section with a paginated list of relationships. */
function renderEdgeList(edges, { title, params, limitParam, isUnknown = false }) {
  const renderItems = (items) => createElement("ul.edges", items.map(renderEdge));
  const list = isUnknown
    ? createElement("p.muted", "Unknown.")
    : renderPaginatedOrPlaceholder(edges, { params, limitParam, renderItems });
  return createElement("section", createElement("h3", title), list);
}

/** Render the unmet requirements, due events and relationships of `concept`, or a notice if it is local. */
function renderConceptSections(concept, params) {
  if (concept.marks.includes("local")) {
    return createElement(
      "p.notice",
      "This concept is local. An audit shows only its path, and each finding's line and rule.",
    );
  }
  return [
    renderUnmetRequirements(concept, params),
    renderDueEvents(concept),
    createElement(
      "div.two-columns",
      renderEdgeList(concept.outgoingEdges, {
        title: "Outgoing relationships",
        params,
        limitParam: "showOutgoing",
        isUnknown: isUnreadable(concept),
      }),
      renderEdgeList(concept.incomingEdges, { title: "Incoming relationships", params, limitParam: "showIncoming" }),
    ),
    createElement(
      "p.details",
      "These are the relationships in frontmatter. Links in the body are not listed here; ",
      createElement("code", "mif links"),
      " lists both.",
    ),
  ];
}

function renderTombstoneNotice() {
  const command = createElement("code", "mif restore");
  return createElement(
    "p.notice",
    "This is a tombstone: its content is in the archive. Run ",
    command,
    " to restore it.",
  );
}

/** Render the File view for the file at `params.path`. */
function renderFileView(params) {
  const section = getViewSection("file");
  const file = files.find(({ path }) => path === params.path);
  if (!file) {
    const heading = makeFocusable(createElement("h2", "File not found in this audit"));
    setContent(section, heading, createElement("p", renderPath(params.path ?? "")));
    return;
  }
  const isConcept = file.index < concepts.length;
  const title = isConcept ? createElement("bdi", file.title) : renderPath(file.path);
  setContent(
    section,
    makeFocusable(createElement("h2", title, renderMarks(file))),
    isConcept && [createElement("p.path", renderPath(file.path)), renderConceptDetails(file)],
    isArchived(file) && renderTombstoneNotice(),
    renderFileFindings(file, params),
    isConcept ? renderConceptSections(file, params) : renderDueEvents(file),
  );
}

viewRenderers.file = renderFileView;
