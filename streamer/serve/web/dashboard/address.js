// What the address says: the page and its filters. Each address keeps its scroll position.

export const route = () => new URLSearchParams(location.hash.slice(1));

/** An address of the dashboard. Values that are null or empty are left out. */
export function link(page, values = {}) {
  const given = Object.entries(values).filter(([, value]) => value != null && value !== "");
  return `#${[page, ...given.map(([key, value]) => `${key}=${encodeURIComponent(value)}`)].filter(Boolean).join("&")}`;
}

export const callLink = (call, started, turn) => link("", { call, started, turn });

/** Change the address in place, so that Back leaves the page and does not undo each key press. */
export function amend(page, values) {
  history.replaceState(null, "", link(page, values));
  dispatchEvent(new Event("amend"));
}

const scrollKey = (address) => `erc-scroll ${address.replace(/^#/, "")}`;
const scrollers = () => [document.scrollingElement, ...document.querySelectorAll("[data-scrolls]")];

export function saveScroll(address) {
  const tops = scrollers().map(({ scrollTop }) => scrollTop);
  if (tops.some(Boolean)) sessionStorage.setItem(scrollKey(address), JSON.stringify(tops));
  else sessionStorage.removeItem(scrollKey(address));
}

export function restoreScroll(address) {
  const tops = JSON.parse(sessionStorage.getItem(scrollKey(address))) ?? [];
  scrollers().forEach((element, at) => (element.scrollTop = tops[at] ?? 0));
}
