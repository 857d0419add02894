// Routes between the views. The URL fragment, `#view?name=value`, determines everything that is displayed. The history
// state also stores the scroll position and the focused link.

// Maps the name of each view to a function that renders it from the URL parameters. Each view registers itself.
const viewRenderers = {};
const DEFAULT_VIEW = "conformance";
// Printing the default view prints the whole report, including the findings that concern only OKF.
const FULL_REPORT_VIEWS = [DEFAULT_VIEW, "findings", "freshness", "requirements"];
const INCLUDE_OKF_PARAMS = { okf: "too" };
// The parameters with this prefix have the number of rows that a list shows.
const ROW_LIMIT_PREFIX = "show";
const SCROLL_DEBOUNCE_MS = 150;

let isPrinting = false;

/** Return the URL fragment for `view` with the non-empty `params`. */
function buildHash(view, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => isPresent(value))).toString();
  return query ? `#${view}?${query}` : `#${view}`;
}

/** Return the URL fragment for `view` with `changes` applied to `params`. A filter change resets the row limits. */
function buildFilterHash(view, params, changes) {
  const filters = Object.entries(params).filter(([name]) => !name.startsWith(ROW_LIMIT_PREFIX));
  return buildHash(view, { ...Object.fromEntries(filters), ...changes });
}

/** Return the `view` and `params` of the current URL. An unknown view is replaced with the default view. */
function getRoute() {
  const [, name, query] = location.hash.match(/^#?([^?]*)\??(.*)/);
  return {
    view: getOwnProperty(viewRenderers, name) ? name : DEFAULT_VIEW,
    params: Object.fromEntries(new URLSearchParams(query)),
  };
}

function getViewSection(view) {
  return getElement(`${view}-view`);
}

/** Set the filter controls of `view` from `params`. A select without a matching option shows its default. */
function updateControls(view, params) {
  for (const control of getViewSection(view).querySelectorAll("[name]")) {
    const value = params[control.name] ?? "";
    if (control.value !== value) {
      control.value = value;
    }
    if (control.selectedIndex < 0) {
      control.value = "";
    }
  }
}

/** Render the view of the current URL, and hide the others. */
function renderRoute() {
  const { view, params } = getRoute();
  const visibleViews = isPrinting && view === DEFAULT_VIEW ? FULL_REPORT_VIEWS : [view];
  for (const name of Object.keys(viewRenderers)) {
    getViewSection(name).hidden = !visibleViews.includes(name);
  }
  for (const name of visibleViews) {
    const viewParams = name === view ? params : INCLUDE_OKF_PARAMS;
    updateControls(name, viewParams);
    viewRenderers[name](viewParams);
  }
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash === `#${view}` ? "page" : null;
  }
}

/** Return the key that identifies a link after rendering has recreated it. `element` may be any node, or null. */
function getLinkKey(element) {
  return element?.dataset?.key ?? element?.getAttribute?.("href");
}

/** Return the links with `linkKey` in the navigation bar and the visible views. */
function findLinks(linkKey) {
  const links = [...document.querySelectorAll("nav a, .view:not([hidden]) a")];
  return links.filter((link) => getLinkKey(link) === linkKey);
}

/** Store the scroll position and `focusedElement` in the current history entry. */
function saveViewState(focusedElement = document.activeElement) {
  const linkKey = getLinkKey(focusedElement);
  const linkIndex = findLinks(linkKey).indexOf(focusedElement);
  history.replaceState({ ...history.state, scrollTop: scrollY, linkKey, linkIndex }, "");
}

/** Render the current URL, and restore the scroll position and the focus if its history entry has them. */
function restoreViewState() {
  renderRoute();
  const { scrollTop, linkKey, linkIndex } = history.state ?? {};
  if (scrollTop !== undefined) {
    findLinks(linkKey)[linkIndex]?.focus({ preventScroll: true });
    scrollTo(0, scrollTop);
  } else if (location.hash) {
    focusView();
  }
}

/** Focus and scroll to the row that the URL targets or, if there is none, the heading of the view. */
function focusView() {
  const section = getViewSection(getRoute().view);
  const targetedRow = section.querySelector(".targeted");
  scrollTo(0, 0);
  (targetedRow ?? section.querySelector("h2")).focus({ preventScroll: true });
  targetedRow?.scrollIntoView({ block: "nearest" });
}

/** Navigate to `link`. A tab, or a link that only changes a filter, keeps the focus. */
function followLink(link) {
  const previousView = getRoute().view;
  const linkKey = getLinkKey(link);
  saveViewState(link);
  if (link.hash !== location.hash) {
    history.pushState(null, "", link.hash);
  }
  renderRoute();
  const isFilterChange = getRoute().view === previousView && previousView !== "file";
  if (!isFilterChange) {
    focusView();
  }
  if (isFilterChange || link.closest("nav")) {
    const focusTarget = findLinks(linkKey)[0] ?? getViewSection(previousView).querySelector("h2");
    focusTarget.focus({ preventScroll: true });
  }
  if (link.dataset.scrollTarget) {
    getElement(link.dataset.scrollTarget).scrollIntoView({ block: "nearest" });
  }
}

/** Apply the value of a filter control. Consecutive edits of one search input share a history entry. */
function applyFilter(control) {
  const { view, params } = getRoute();
  // `data-clears` names a parameter that would override the control.
  const changes = { [control.dataset.clears ?? control.name]: "", [control.name]: control.value };
  const hash = buildFilterHash(view, params, changes);
  if (control.type === "search" && history.state?.editedControl === control.name) {
    history.replaceState(history.state, "", hash);
  } else {
    saveViewState();
    history.pushState({ editedControl: control.name }, "", hash);
  }
  renderRoute();
}

/** Switch between the print and screen layouts. Browsers can report one switch through several events. */
function setPrinting(enabled) {
  if (isPrinting === enabled) {
    return;
  }
  isPrinting = enabled;
  if (enabled) {
    saveViewState();
    renderRoute();
  } else {
    restoreViewState();
  }
}

/** Follow a link within the page. A click with a modifier key keeps the browser's default action. */
function handleClick(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) {
    return;
  }
  event.preventDefault();
  followLink(link);
}

/** Save the scroll position whenever scrolling stops. It is debounced because Safari rate-limits history updates. */
function trackScrollPosition() {
  let timerId;
  addEventListener("scroll", () => {
    clearTimeout(timerId);
    timerId = setTimeout(() => {
      if (!isPrinting) {
        saveViewState();
      }
    }, SCROLL_DEBOUNCE_MS);
  });
}

/** Install the event listeners, and render the initial URL. */
function startNavigation() {
  history.scrollRestoration = "manual";
  addEventListener("click", handleClick);
  addEventListener("input", (event) => applyFilter(event.target));
  addEventListener("submit", (event) => event.preventDefault());
  addEventListener("popstate", restoreViewState);
  addEventListener("beforeunload", () => saveViewState());
  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
  matchMedia("print").addEventListener("change", (event) => setPrinting(event.matches));
  trackScrollPosition();
  restoreViewState();
}
