// Starts the console, and shows the page that the address names.

import { byId } from "./common/dom.js";
import { drawStaticIcons } from "./common/icons.js";
import { takeKeyFromAddress } from "./common/keys.js";
import { followReadiness } from "./common/readiness.js";
import { setUpOperations } from "./operations/page.js";
import { setUpPlacements } from "./placements/page.js";
import { setUpPlayground } from "./playground/page.js";

takeKeyFromAddress();
drawStaticIcons();
const pages = {
  playground: setUpPlayground(),
  placements: setUpPlacements(),
  operations: setUpOperations(),
};

function route() {
  const current = Object.keys(pages).find((name) => location.hash === `#${name}`) ?? "playground";
  for (const [name, setShown] of Object.entries(pages)) {
    const link = document.querySelector(`nav a[href="#${name}"]`);
    link.setAttribute("aria-current", name === current ? "page" : "false");
    if (name === current) document.title = `${link.textContent} · Nextup`;
    byId(name).hidden = name !== current;
    setShown(name === current);
  }
}

addEventListener("hashchange", () => {
  takeKeyFromAddress();
  route();
  scrollTo(0, 0);
});
route();
followReadiness();
