// Requests to the station. Paths are relative, so that a proxy may serve it under a prefix.

const TOKEN_KEY = `otolith-token ${location.pathname}`;

/** Fires "refused" when the station wants a token that this page lacks. */
export const access = new EventTarget();

export const token = () => localStorage.getItem(TOKEN_KEY);

export function setToken(text) {
  if (text) localStorage.setItem(TOKEN_KEY, text);
  else localStorage.removeItem(TOKEN_KEY);
}

/** A list repeats its name, and null is left out. */
function address(path, parameters = {}) {
  const url = new URL(path, document.baseURI);
  for (const [name, values] of Object.entries(parameters)) {
    for (const value of [values].flat()) if (value != null) url.searchParams.append(name, value);
  }
  return url;
}

/** Gives the Response, or throws an Error that can be shown, with the HTTP `status` if it came. */
export async function request(path, { parameters, method, body, signal, accepted = [] } = {}) {
  const headers = token() ? { Authorization: `Bearer ${token()}` } : {};
  let response;
  try {
    response = await fetch(address(path, parameters), { method, headers, signal, body: JSON.stringify(body) });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Error("The station does not answer. Check that it is running, and the network.");
  }
  if (response.ok || accepted.includes(response.status)) return response;
  if (response.status === 401) access.dispatchEvent(new Event("refused"));
  // A proxy's own error page is not JSON.
  const { detail } = await response.json().catch(() => ({}));
  const message = detail ? `The station says: ${detail}` : `The station answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export async function get(path, parameters, signal) {
  return (await request(path, { parameters, signal })).json();
}

export async function send(method, path, body, signal) {
  const response = await request(path, { method, body, signal });
  return response.status === 204 ? null : response.json();
}

export function openSocket(path, parameters) {
  const url = address(path, { ...parameters, token: token() });
  url.protocol = url.protocol.replace("http", "ws");
  return Object.assign(new WebSocket(url), { binaryType: "arraybuffer" });
}

/** Not a plain link: systems save a download's address with the file, and it would hold the token. */
export async function download(path, parameters, fileName) {
  const href = URL.createObjectURL(await (await request(path, { parameters })).blob());
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
