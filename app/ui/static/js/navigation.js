// Navigation. The URL holds all view state, so a reload or a shared link restores the view.

export function navigateTo(path) {
  history.pushState(null, "", path);
  refreshView();
}

/** Renders the current view again. */
export const refreshView = () => dispatchEvent(new Event("viewchange"));

export const getQueryParameters = () => new URLSearchParams(location.search);

/**
 * Updates the URL's query without rendering or adding a history entry. An empty value removes its
 * parameter.
 */
export function setQueryParameters(values) {
  const url = new URL(location);
  for (const [name, value] of Object.entries(values)) {
    url.searchParams.delete(name);
    for (const item of [value ?? []].flat()) if (item !== "") url.searchParams.append(name, item);
  }
  history.replaceState(null, "", url);
}

export const setTitle = (title) => (document.title = title ? `${title} · Citewell` : "Citewell");
