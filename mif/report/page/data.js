// Decodes the data from `page_data.py` into files, findings and due events that reference each other.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const SEVERITIES = ["error", "warning", "info"];
const EMPTY = Object.freeze([]);

// The concepts come first in `files`, followed by the other files that have findings or are due for a review.
const files = data.paths.map(decodeFile);
const concepts = files.slice(0, data.concepts.length);
const findings = data.findings
  .map(decodeFinding)
  .sort((left, right) => SEVERITIES.indexOf(left.severity) - SEVERITIES.indexOf(right.severity));
// The reviews come first, most urgent first.
const dueEvents = [...data.reviews.map(decodeReview), ...concepts.flatMap((concept) => concept.dueEvents)];
attachReviews();
attachFindings();
attachEdges();

/** Return the file at `index`. If it is not a concept, the concept's fields are undefined or empty. */
function decodeFile(path, index) {
  const [title, type, level, created, age, strength, missingKeysIndex, marks, dueRows, holds, citedBy] =
    data.concepts[index] ?? EMPTY;
  const file = {
    index,
    path,
    title,
    type,
    level,
    created,
    age,
    strength,
    missingKeys: data.missingKeyLists[missingKeysIndex] ?? EMPTY,
    marks: marks ?? EMPTY,
    holds: holds ?? EMPTY,
    citedBy: citedBy ?? EMPTY,
    dueEvents: EMPTY,
    findings: [],
    incomingEdges: [],
    outgoingEdges: [],
  };
  if (dueRows) {
    file.dueEvents = dueRows.map(([kind, days, date, reasons]) => ({ concept: file, kind, days, date, reasons }));
  }
  return file;
}

/** Return the finding for a `_FindingRow`, with its table indexes resolved. */
function decodeFinding([id, pathIndex, line, severity, rule, messageIndex, sourceLineIndex, fix]) {
  return {
    id,
    file: files[pathIndex],
    line,
    severity,
    rule,
    message: data.messages[messageIndex],
    sourceLine: data.sourceLines[sourceLineIndex],
    fix,
  };
}

/** Return the due event for a `_ReviewRow`. A page that is not a concept gets its title from it. */
function decodeReview([pathIndex, title, days, date, isExpired, explanationIndex, ownersIndex]) {
  const concept = files[pathIndex];
  concept.title ??= title;
  const explanation = data.reviewTexts[explanationIndex];
  return { concept, kind: "review", days, date, isExpired, explanation, owners: data.reviewTexts[ownersIndex] };
}

/** Add each review to its file, and mark the stale files. */
function attachReviews() {
  for (const event of dueEvents.filter(({ kind }) => kind === "review")) {
    const file = event.concept;
    file.dueEvents = [event, ...file.dueEvents];
    if (event.days === 0) {
      file.marks = [event.isExpired ? "expired" : "stale", ...file.marks];
    }
  }
}

/** Add each finding to its file. */
function attachFindings() {
  for (const finding of findings) {
    finding.file.findings.push(finding);
  }
}

/** Add each relationship to the files at both ends. An endpoint outside the audit is a string. */
function attachEdges() {
  for (const [sourceIndex, relation, target] of data.edges) {
    const source = files[sourceIndex];
    if (typeof target === "string") {
      source.outgoingEdges.push({ relation, endpoint: target });
    } else {
      source.outgoingEdges.push({ relation, endpoint: files[target] });
      files[target].incomingEdges.push({ relation, endpoint: source });
    }
  }
}

/** Return whether `concept` is a tombstone. */
function isArchived(concept) {
  return concept.marks.includes("archived");
}

/** Return whether the frontmatter of `concept` cannot be parsed, so that its keys are unknown. */
function isUnreadable(concept) {
  return concept.marks.includes("unreadable");
}

/** Return `object[key]`, ignoring inherited properties: a key from the URL can be anything, even "constructor". */
function getOwnProperty(object, key) {
  return Object.hasOwn(object, key) ? object[key] : undefined;
}

/** Return `text` in lowercase, without accents, backticks or repeated whitespace. */
function normalizeForSearch(text) {
  return text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f`]/g, "")
    .toLowerCase()
    .replace(/\s+/g, " ")
    .trim();
}

/** Return the path of `file`, normalized for search. The result is cached. */
function getSearchPath(file) {
  file.searchPath ??= normalizeForSearch(file.path);
  return file.searchPath;
}

/** Return a map from each result of `getKey` to the number of `items` that have it. */
function countBy(items, getKey) {
  const counts = new Map();
  for (const item of items) {
    const key = getKey(item);
    counts.set(key, (counts.get(key) ?? 0) + 1);
  }
  return counts;
}
