// Starts the console, and shows the page that the address names.

import { addressOf, currentAddress, linkTo } from "./common/address.js";
import { followCapabilities } from "./common/capabilities.js";
import { byId } from "./common/dom.js";
import { drawStaticIcons } from "./common/icons.js";
import { takeKeyFromAddress } from "./common/keys.js";
import { followReadiness } from "./common/readiness.js";
import { setUpData } from "./data/page.js";
import { setUpOperations } from "./operations/page.js";
import { setUpPlacements } from "./placements/page.js";
import { setUpPlayground } from "./playground/page.js";

takeKeyFromAddress();
drawStaticIcons();
/** @type {Record<string, (isShown: boolean, params: URLSearchParams) => void>} */
const pages = {
  playground: setUpPlayground(),
  placements: setUpPlacements(),
  data: setUpData(),
  operations: setUpOperations(),
};

function route() {
  const { page, params } = currentAddress();
  const current = Object.hasOwn(pages, page) ? page : "playground";
  if (byId(current).hidden) scrollTo(0, 0);
  linkTo(addressOf(current, params));
  for (const [name, setShown] of Object.entries(pages)) {
    const link = document.querySelector(`nav a[data-page="${name}"]`);
    link.setAttribute("aria-current", name === current ? "page" : "false");
    if (name === current) document.title = `${link.textContent} · Nextup`;
    byId(name).hidden = name !== current;
    setShown(name === current, params);
  }
}

addEventListener("hashchange", () => {
  takeKeyFromAddress();
  route();
});
route();
followReadiness();
followCapabilities();
