// Keeps a page current: fetches it again every second, and patches the elements that are marked
// data-live in place, so that focus, selection, scrolling and what is being typed all survive.

const refreshMillis = 1000;
const patienceMillis = 5000;
const typingMillis = 150;

let timer = 0;
let latest = new AbortController();

/** @param {number} delay */
function refreshIn(delay) {
  clearTimeout(timer);
  latest.abort();
  timer = setTimeout(refresh, delay);
}

async function refresh() {
  if (document.hidden) {
    return;
  }
  const started = performance.now();
  const attempt = new AbortController();
  latest = attempt;
  try {
    const response = await fetch(location.href, {
      headers: { "Warren-Refresh": "1" },
      signal: AbortSignal.any([attempt.signal, AbortSignal.timeout(patienceMillis)]),
    });
    if (response.status === 401) {
      location.assign(`/login?${new URLSearchParams({ next: location.pathname + location.search })}`);
      return;
    }
    show(response.status, new DOMParser().parseFromString(await response.text(), "text/html"));
  } catch {
    if (!attempt.signal.aborted) {
      report({ offline: true });
    }
  }
  if (!attempt.signal.aborted) {
    // A node that answers slowly gets at least as long a rest.
    const spent = performance.now() - started;
    refreshIn(Math.max(refreshMillis - spent, Math.min(spent, refreshMillis)));
  }
}

/**
 * @param {number} status
 * @param {Document} fresh
 */
function show(status, fresh) {
  const problem = fresh.getElementById("problem")?.textContent;
  if (status !== 200) {
    // A page that was an error from the start says so itself.
    const gone = document.getElementById("problem") ? "" : problem;
    report(problem && status < 500 ? { gone } : { offline: true });
    return;
  }
  report({});
  const focused = document.activeElement;
  for (const region of document.querySelectorAll("[data-live]")) {
    const update = fresh.getElementById(region.id);
    if (update) {
      patch(region, update);
    }
  }
  // An element loses the focus when its row moves.
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

/** @param {{offline?: boolean, gone?: string}} trouble */
function report({ offline = false, gone = "" }) {
  document.body.classList.toggle("stale", offline || gone !== "");
  document.getElementById("offline")?.toggleAttribute("hidden", !offline);
  const banner = document.getElementById("gone");
  if (banner && banner.textContent !== gone) {
    banner.textContent = gone;
    banner.hidden = gone === "";
  }
}

/**
 * Makes a node like another of the same kind, changing as little as it can.
 * @param {Node} node
 * @param {Node} model
 */
function patch(node, model) {
  if (node.isEqualNode(model)) {
    return;
  }
  if (!(node instanceof Element && model instanceof Element)) {
    node.nodeValue = model.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames().filter((name) => !model.hasAttribute(name))) {
    node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) {
      node.setAttribute(name, value);
    }
  }
  patchChildren(node, model);
}

/**
 * @param {Element} parent
 * @param {Element} model
 */
function patchChildren(parent, model) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const children = [...model.childNodes].map((wanted) => {
    const kept = spare.get(identity(wanted))?.shift();
    if (kept) {
      patch(kept, wanted);
    }
    return kept ?? wanted;
  });
  for (const unwanted of [...spare.values()].flat()) {
    unwanted.remove();
  }
  children.forEach((child, index) => {
    if (parent.childNodes[index] !== child) {
      parent.insertBefore(child, parent.childNodes[index] ?? null);
    }
  });
}

/**
 * Rows have a key, so that a link under the pointer or the focus never turns into another's.
 * @param {Node} node
 */
function identity(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key")}` : node.nodeName;
}

/**
 * Puts a filter into the address, from where the next refresh takes it.
 * @param {HTMLFormElement} form
 */
function applyFilter(form) {
  const url = new URL(location.href);
  url.searchParams.delete("page");
  for (const [name, value] of new FormData(form)) {
    if (value === "") {
      url.searchParams.delete(name);
    } else {
      url.searchParams.set(name, String(value));
    }
  }
  history.replaceState(null, "", url);
  refreshIn(typingMillis);
}

const filter = document.querySelector("[data-filter]");
if (filter instanceof HTMLFormElement) {
  filter.addEventListener("input", () => applyFilter(filter));
  filter.addEventListener("submit", (event) => {
    event.preventDefault();
    applyFilter(filter);
  });
}

document.addEventListener("visibilitychange", () => refreshIn(0));

// A notice reports a change that the figures were read before.
refreshIn(document.getElementById("notice") ? 0 : refreshMillis);
