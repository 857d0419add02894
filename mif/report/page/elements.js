// Builds DOM elements. Text from the bundle enters the page only as text nodes, never as HTML.
//
// "Content" is a node, a string, a number or a nested array of those. Falsy values other than 0 are skipped, so that
// `condition && content` is optional content.

function getElement(id) {
  return document.getElementById(id);
}

/** Return `number` with thousands separators. */
function formatNumber(number) {
  return number.toLocaleString("en-US");
}

/** Return `count` followed by the singular or plural of `noun`. */
function formatCount(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Return whether `value` is truthy or 0. */
function isPresent(value) {
  return Boolean(value) || value === 0;
}

/** Return `content` as a flat array without the skipped values. */
function flattenContent(content) {
  return content.flat(Infinity).filter(isPresent);
}

/** Return the truthy `items` as content, with `separator` between them. */
function joinContent(items, separator) {
  return items.filter(Boolean).map((item, index) => (index > 0 ? [separator, item] : item));
}

/** Replace the children of `element` with `content`. */
function setContent(element, ...content) {
  element.replaceChildren(...flattenContent(content));
}

/** Set `attributes` on `element`, and return `element`. */
function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  return element;
}

/** Return a new element. `selector` is a tag name with optional classes, such as "span.muted". */
function createElement(selector, ...content) {
  const [tagName, ...classNames] = selector.split(".");
  const element = document.createElement(tagName);
  if (classNames.length > 0) {
    element.className = classNames.join(" ");
  }
  element.append(...flattenContent(content));
  return element;
}

function createLink(href, ...content) {
  return setAttributes(createElement("a", content), { href });
}

/** Return a small label in the color of `statusClass`. */
function createTag(text, statusClass = "neutral") {
  return createElement(`span.tag.${statusClass}`, text);
}

/** Return a horizontal bar that is filled to `fraction`, from 0 to 1. */
function createMeter(fraction, statusClass) {
  const bar = createElement(`span.${statusClass}`);
  bar.style.width = `${100 * fraction}%`;
  return createElement("span.meter", bar);
}

/** Render the output of `split_code_spans`: prose at even indexes, and code at odd indexes. */
function renderMessage(segments) {
  return segments.map((segment, index) => (index % 2 === 1 ? createElement("code", segment) : segment));
}

/** Render `path`. Each segment is isolated, so that a right-to-left name reorders neither it nor a line number. */
function renderPath(path) {
  return path
    .split("/")
    .map((segment, index) => [
      index > 0 && ["/", createElement("wbr")],
      setAttributes(createElement("bdi", segment), { dir: "ltr" }),
    ]);
}

/**
 * Render a table with a row for each of `items`. A column is `{ label, classes, renderCell }`, with dots between the
 * classes. On a phone, each row is a block, and a cell with the class "labelled" shows the label of its column.
 */
function renderTable(columns, items) {
  const headerCells = columns.map(({ label, classes }) =>
    setAttributes(createElement(`th.${classes}`, label), { scope: "col" }),
  );
  const rows = items.map((item) => {
    const cells = columns.map(({ label, classes, renderCell }) =>
      setAttributes(createElement(`td.${classes}`, renderCell(item)), { "data-label": label }),
    );
    return createElement("tr", cells);
  });
  const header = createElement("thead", createElement("tr", headerCells));
  return createElement("table.data-table", header, createElement("tbody", rows));
}
