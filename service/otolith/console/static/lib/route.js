// What the page shows is kept in its address: #/VIEW?FILTERS, and `detection` for an open one.

export function currentRoute() {
  const [, name, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { name, params: new URLSearchParams(query) };
}

export function linkTo(name, params = {}) {
  const query = String(new URLSearchParams(params));
  return `#/${name}${query && `?${query}`}`;
}

/** For a view that redraws itself, so that the keyboard's focus stays where it is. */
export function keepInAddress(params) {
  history.pushState(null, "", linkTo(currentRoute().name, params));
  dispatchEvent(new Event("routekept"));
}

/** Shows a detection over the current view. */
export function openDetection(id) {
  const { name, params } = currentRoute();
  params.set("detection", id);
  history.pushState({ isOverView: true }, "", linkTo(name, params));
  dispatchEvent(new Event("hashchange"));
}

export function leaveDetection() {
  const { name, params } = currentRoute();
  if (!params.has("detection")) return;
  if (history.state?.isOverView) return history.back();
  params.delete("detection");
  location.replace(linkTo(name, params));
}
