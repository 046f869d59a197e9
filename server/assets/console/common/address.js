// The part of the address after `#`: a page, and what it shows, as in `#data?user=ann`.

/** @returns {{ page: string, params: URLSearchParams }} */
export function currentAddress() {
  const [, page, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { page, params: new URLSearchParams(query) };
}

/**
 * @param {string} page
 * @param {ConstructorParameters<typeof URLSearchParams>[0]} [params]
 */
export function addressOf(page, params) {
  const query = String(new URLSearchParams(params));
  return query ? `#${page}?${query}` : `#${page}`;
}

/**
 * Notes what the page already shows. Back undoes it, unless it `replaces` the last step.
 * @param {string} address
 */
export function record(address, replaces = false) {
  if (address !== location.hash)
    history[replaces ? "replaceState" : "pushState"](null, "", address);
  linkTo(address);
}

/**
 * Has the page's link in the masthead lead back to where the user was.
 * @param {string} address
 */
export function linkTo(address) {
  const page = CSS.escape(address.slice(1).split("?")[0]);
  document.querySelector(`nav a[data-page="${page}"]`)?.setAttribute("href", address);
}
