// The server's HTTP routes, and the tokens that they need. Tokens last as long as the tab.

export const SERVER = new URL(".", import.meta.url);
export const savedToken = (right) => sessionStorage.getItem(`erc-${right}-token`) ?? "";

export function askForToken(right) {
  const dialog = document.getElementById("sign-in");
  const input = dialog.querySelector("input");
  dialog.querySelector("label span").textContent = `The server's ${right} token`;
  input.value = "";
  if (!dialog.open) dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    sessionStorage.setItem(`erc-${right}-token`, input.value.trim());
    resolve();
  }, { once: true }));
}

export async function get(path, options) {
  const token = savedToken("watch");
  const url = new URL(path, SERVER);
  if (token) url.searchParams.set("token", token);
  const response = await fetch(url, options);
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}
