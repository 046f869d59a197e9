// The shop's own script. It tells Nextup of consent, logins and orders, and draws the products.

/** @typedef {{ id: string, title: string, price: number, description: string, image: string, url: string }} Product */

/** Runs `use` once nextup.js has loaded. If it never does, the shop works all the same. */
const withNextup = (use) => (window["nextup"] ??= []).push(use);

/** @type {(selector: string) => any} */
const find = (selector) => document.querySelector(selector);
const euros = (amount) => amount.toLocaleString("en", { style: "currency", currency: "EUR" });

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function showConsent() {
  find("#consent").hidden = Boolean(localStorage.consent);
  withNextup((nextup) => nextup.consent(localStorage.consent === "yes"));
}

/** A real shop would have a session cookie, and its back end would put the token in the page. */
function showAccount() {
  const isLoggedIn = Boolean(sessionStorage.isLoggedIn);
  find("#account").textContent = isLoggedIn ? "Log out" : "Log in";
  withNextup(async (nextup) => {
    if (!isLoggedIn) return nextup.logout();
    const response = await fetch("/token", { method: "POST" });
    if (response.ok && sessionStorage.isLoggedIn) nextup.login((await response.json()).token);
  });
}

/** @returns {string[]} */
const cartIds = () => JSON.parse(sessionStorage.cart ?? "[]");

/** @param {Product} product */
const productLink = ({ title, price, image, url }, className) =>
  element(
    "li",
    {},
    element(
      "a",
      { href: url, className },
      element("img", { src: image, alt: "", width: 64, height: 64 }),
      element("span", {}, title),
      element("span", { className: "price" }, euros(price)),
    ),
  );

/** @param {Product | undefined} product */
function showProduct(product) {
  if (!product) return location.replace("/");
  document.title = find("h1").textContent = product.title;
  find("#product img").src = product.image;
  find("#product .price").textContent = euros(product.price);
  find("#product .description").textContent = product.description;
  find("#product button").dataset.nextupCart = product.id;
  find("#product button").onclick = () => {
    sessionStorage.cart = JSON.stringify([...cartIds(), product.id]);
    find("[role=status]").textContent = "It is in your cart.";
  };
}

/** @param {Product[]} lines */
function showCart(lines) {
  const total = lines.reduce((sum, { price }) => sum + price, 0);
  find("#cart ul").replaceChildren(...lines.map((line) => productLink(line, "line")));
  find("[role=status]").textContent = lines.length ? `Total: ${euros(total)}` : "It is empty.";
  find("#cart button").hidden = !lines.length;
  find("#cart button").onclick = () => {
    const basket = String(Date.now());
    withNextup((nextup) => {
      for (const { id, price } of lines) nextup.track("purchase", id, { basket, value: price });
    });
    delete sessionStorage.cart;
    showCart([]);
    find("[role=status]").textContent = "Thank you for your order.";
  };
}

find("#consent").onclick = ({ target }) => {
  if (target.value) localStorage.consent = target.value;
  showConsent();
};
find("#privacy").onclick = () => (find("#consent").hidden = false);
find("#account").onclick = () => {
  sessionStorage.isLoggedIn = sessionStorage.isLoggedIn ? "" : "yes";
  showAccount();
};
showConsent();
showAccount();
// After Back, the browser may show this page as it was left.
addEventListener("pageshow", ({ persisted }) => persisted && [showConsent(), showAccount()]);

const shownId = new URLSearchParams(location.search).get("id");
if (shownId) find("[placement=similar]")?.setAttribute("item", shownId);
find("[placement=cart]")?.setAttribute("history", JSON.stringify(cartIds()));

const catalogue = await (await fetch("/items.jsonl")).text();
/** @type {Product[]} */
const products = catalogue
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));
const productOf = (id) => products.find((product) => product.id === id);

find("#catalogue")?.append(...products.map((product) => productLink(product, "tile")));
if (find("#product")) showProduct(productOf(shownId));
if (find("#cart")) showCart(cartIds().map(productOf).filter(Boolean));

export {};
