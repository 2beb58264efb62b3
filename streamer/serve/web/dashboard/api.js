// The server's HTTP routes, and the tokens that they need. Tokens last as long as the tab.

export const SERVER = new URL(".", import.meta.url);
const ANSWER_MS = 15_000;

export const savedToken = (right) => sessionStorage.getItem(`erc-${right}-token`) ?? "";
export const saveToken = (right, token) => sessionStorage.setItem(`erc-${right}-token`, token);
export const isAboutToken = ({ status, reason }) => status === 401 || (status === 403 && reason.includes("token is wrong"));

/** The time limit is on the answer's start, since an export may take long to arrive. */
export async function request(path, options) {
  const url = new URL(path, SERVER);
  if (savedToken("watch")) url.searchParams.set("token", savedToken("watch"));
  const limit = new AbortController();
  const timer = setTimeout(() => limit.abort(), ANSWER_MS);
  const response = await fetch(url, { ...options, signal: limit.signal })
    .catch(() => Promise.reject(new Error("the server did not answer")))
    .finally(() => clearTimeout(timer));
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

export const getJson = async (path, options) => (await request(path, options)).json();
