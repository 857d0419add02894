// The Findings view: a filterable list of findings, with a count for each rule.

const OKF_ONLY_LABEL = "OKF only";

/** Return whether only OKF has the rule of `finding`. Such findings are listed only on request. */
function isOkfOnly(finding) {
  return data.rules[finding.rule].isOkfOnly;
}

/** Render a list item for `finding`, with `locationElement` in its heading. */
function renderFinding(finding, locationElement) {
  const { severity, rule, message, sourceLine, fix } = finding;
  const labels = [
    createElement("span.rule", rule),
    fix && createTag(`${fix} fix`),
    isOkfOnly(finding) && createTag(OKF_ONLY_LABEL, "manual"),
  ];
  const body = createElement(
    "div",
    createElement("p", locationElement, " ", createElement("span.labels", joinContent(labels, " "))),
    createElement("p.message", renderMessage(message)),
    sourceLine && renderSourceLine(sourceLine),
  );
  return createElement("li.finding", createElement(`span.severity.${severity}`, severity), " ", body);
}

function renderSourceLine([before, highlighted, after]) {
  return createElement("pre.source", before, createElement("mark", highlighted), after);
}

/** Render `path:line` as a link to the finding in the File view. */
function renderLocationLink({ file, line }) {
  const link = createLink(buildHash("file", { path: file.path, line }), renderPath(file.path), `:${line}`);
  return setAttributes(link, { class: "location" });
}

/** Return all the text of the finding's row, so that any text copied from the row matches. The result is cached. */
function getSearchText(finding) {
  if (finding.searchText === undefined) {
    const { severity, file, line, rule, message, sourceLine, fix } = finding;
    const fields = [
      severity,
      `${file.path}:${line}`,
      rule,
      fix && `${fix} fix`,
      isOkfOnly(finding) && OKF_ONLY_LABEL,
      message.join(""),
      sourceLine?.join(""),
    ];
    finding.searchText = normalizeForSearch(fields.filter(Boolean).join(" "));
  }
  return finding.searchText;
}

/** Return a predicate on findings for `query`, which is a substring of a path with an optional `:line`. */
function createPathPredicate(query) {
  const [, path, line] = normalizeForSearch(query).match(/^(.*?)(?::(\d*))?$/);
  return (finding) => getSearchPath(finding.file).includes(path) && (!line || finding.line === Number(line));
}

/** Return the findings that match every filter except `rule`. The counts per rule are computed from them. */
function filterFindings({ path, text, severity, fix, requirement }) {
  const predicates = [];
  if (severity) {
    predicates.push((finding) => finding.severity === severity);
  }
  if (fix) {
    predicates.push((finding) => (finding.fix ?? "none") === fix);
  }
  if (requirement) {
    const findingIds = new Set(getOwnProperty(data.requirements, requirement)?.findingIds);
    predicates.push((finding) => findingIds.has(finding.id));
  }
  if (path) {
    predicates.push(createPathPredicate(path));
  }
  if (text) {
    const words = normalizeForSearch(text).split(" ");
    predicates.push((finding) => words.every((word) => getSearchText(finding).includes(word)));
  }
  return findings.filter((finding) => predicates.every((predicate) => predicate(finding)));
}

/** Render a link that toggles the filter for each rule in `matches`: by severity, then count, with OKF's rules last. */
function renderRuleLinks(matches, params) {
  const severities = new Map(matches.map((finding) => [finding.rule, finding.severity]));
  const getRank = (rule) =>
    SEVERITIES.indexOf(severities.get(rule)) + (data.rules[rule].isOkfOnly ? SEVERITIES.length : 0);
  const counts = countBy(matches, (finding) => finding.rule);
  const rules = [...counts.keys()].sort(
    (left, right) => getRank(left) - getRank(right) || counts.get(right) - counts.get(left),
  );
  return rules.map((rule) => {
    const isSelected = rule === params.rule;
    const okfTag = data.rules[rule].isOkfOnly && [" ", createTag(OKF_ONLY_LABEL, "manual")];
    const link = createLink(
      buildFilterHash("findings", params, { rule: isSelected ? "" : rule }),
      createElement(`span.dot.${severities.get(rule)}`, rule, okfTag),
      " ",
      createElement("span.count", formatNumber(counts.get(rule))),
    );
    return createElement("li", setAttributes(link, { "data-key": `rule ${rule}`, "aria-current": isSelected }));
  });
}

/** Render the number of findings that concern only OKF, with a link that lists them unless they `areListed`. */
function renderOkfOnlyNote(count, areListed, params) {
  const subject = `${formatNumber(count)} ${areListed ? "of these" : "more"}`;
  const verb = count === 1 ? "concerns" : "concern";
  const note = createElement(
    "span.details",
    ` ${subject} ${verb} only OKF 0.3, which `,
    createElement("code", "mif check"),
    " does not count.",
  );
  if (!areListed) {
    const link = createLink(buildFilterHash("findings", params, INCLUDE_OKF_PARAMS), "Include them");
    note.append(createElement("span.screen-only", " ", link));
  }
  return note;
}

/** Render the summary of the selected rule, and the command that explains it. */
function renderRuleNotice(ruleName, rule) {
  const command = createElement("code", `mif rule ${ruleName}`);
  return createElement("p.notice", renderMessage(rule.summary), " Run ", command, " for details.");
}

function renderFindingList(listedFindings) {
  const items = listedFindings.map((finding) => renderFinding(finding, renderLocationLink(finding)));
  return createElement("ul.findings", items);
}

/** Render the Findings view for the URL parameters `params`. */
function renderFindingsView(params) {
  const matches = filterFindings(params);
  const ruleMatches = matches.filter((finding) => !params.rule || finding.rule === params.rule);
  const selectedRule = getOwnProperty(data.rules, params.rule);
  const includesOkfOnly = Boolean(params.okf || params.requirement || selectedRule?.isOkfOnly);
  const isIncluded = (finding) => includesOkfOnly || !isOkfOnly(finding);
  const listedFindings = ruleMatches.filter(isIncluded);
  const totalCount = findings.filter(isIncluded).length;
  const fileCount = new Set(listedFindings.map((finding) => finding.file)).size;
  const okfOnlyCount = ruleMatches.filter(isOkfOnly).length;
  updateFilterSummary("findings", {
    count: `${formatCountOfTotal(listedFindings.length, totalCount, "finding")} in ${formatCount(fileCount, "file")}`,
    filters: [
      renderRequirementFilter(params.requirement),
      ...["rule", "severity", "fix", "path", "text"].map((name) => renderFilter(name, params[name])),
    ],
    note: okfOnlyCount > 0 && renderOkfOnlyNote(okfOnlyCount, includesOkfOnly, params),
  });
  setContent(getElement("rules"), renderRuleLinks(matches, params));
  setContent(
    getElement("findings-list"),
    selectedRule && renderRuleNotice(params.rule, selectedRule),
    renderPaginated(listedFindings, { params, limitParam: "show", renderItems: renderFindingList }),
  );
}

viewRenderers.findings = renderFindingsView;
