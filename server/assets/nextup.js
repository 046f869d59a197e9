// Nextup in a page: the tracker, <nextup-event> and <nextup-widget>. See docs/browser.md.
// It is served as it stands, so it is one file, and must stay within 10 kB gzipped.
(() => {
  "use strict";

  const script = /** @type {HTMLScriptElement} */ (
    document.currentScript ?? document.querySelector("script[src*='/nextup.js']")
  );
  const settings = script.dataset;
  const configure = (nextup) => {
    if (settings.consent) nextup.consent(settings.consent === "true");
    if ("userToken" in settings) nextup.login(settings.userToken);
  };
  if (customElements.get("nextup-widget")) return configure(window["nextup"]);

  const TIMEOUT = 5000;
  const SETUP_TIMEOUT = 1000;
  const VIEW_PERIOD = 60_000;
  const [MAX_EVENTS, MAX_HISTORY, MAX_EXCLUDE] = [100, 100, 500];
  const SERVER = new URL(".", script.src).href;

  const warn = (message) => console.warn("Nextup:", message);
  const sleep = (time) => new Promise((wake) => setTimeout(wake, time));
  const next = (target, type) =>
    new Promise((hear) => target.addEventListener(type, hear, { once: true }));
  const attempt = (action) => {
    try {
      return action();
    } catch {
      return undefined;
    }
  };

  // Starting

  const visit = /** @type {PerformanceNavigationTiming} */ (
    performance.getEntriesByType("navigation")[0]
  );
  const setups = [];
  /** It ends every wait, so that what is unsent goes out with the page's last moment. */
  let leaving = next(window, "pagehide");
  let hasStarted = false;

  /** The page's own scripts say who is there before anything is sent. */
  async function pageIsReady() {
    if (document.readyState !== "complete" && !visit?.domContentLoadedEventStart)
      await Promise.race([next(document, "DOMContentLoaded"), next(window, "load")]);
    if (document["prerendering"]) await next(document, "prerenderingchange");
    await sleep(0);
    await Promise.race([Promise.allSettled(setups), sleep(SETUP_TIMEOUT)]);
  }
  const started = Promise.race([pageIsReady(), leaving]).then(() => void (hasStarted = true));

  // Identity

  /**
   * `first` is the request that will bring a token, and `stored` is what storage last held.
   * @typedef {{ token?: string, first?: Promise<any>, stored?: string, given?: string }} Identity
   */
  /** @type {Identity} */
  let visitor = {};
  /** @type {Identity | null} Never stored. */
  let user = null;
  let hasConsent = false;

  const storage = (method, value) => attempt(() => localStorage[method](`nextup ${SERVER}`, value));
  const identity = () => user ?? currentVisitor();

  /** With consent, storage has the last word, since other tabs change it too. */
  function currentVisitor() {
    const stored = hasConsent && storage("getItem");
    if (stored && stored !== visitor.stored) visitor = { token: stored, stored };
    // Consent may have been withdrawn elsewhere.
    if (!stored && visitor.stored) [visitor, hasConsent] = [{}, false];
    return visitor;
  }

  /** @param {Identity} who */
  function store(who) {
    if (who !== currentVisitor() || !hasConsent || !who.token) return;
    storage("setItem", who.token);
    who.stored = storage("getItem");
  }

  function forgetVisitor() {
    if (hasConsent) storage("removeItem");
    visitor = {};
  }

  /** @param {boolean} isGiven */
  function consent(isGiven) {
    const before = currentVisitor();
    if (isGiven !== true) {
      storage("removeItem");
      if (!hasConsent) return;
      [visitor, hasConsent] = [{}, false];
      return user ? undefined : startOver();
    }
    hasConsent = true;
    store(before);
    if (visitor === before) return;
    if (user) return merge();
    if (!hasStarted) return;
    // A returning visitor was taken for a new one until now.
    const viewed = [...views.keys()];
    startOver();
    for (const item of viewed) track("view", item);
  }

  /** @param {string} token */
  function login(token) {
    if (!token) return logout();
    if (token === user?.given) return;
    user = { token, given: token };
    merge();
  }

  function logout() {
    if (!user) return;
    user = null;
    forgetVisitor();
    startOver();
  }

  /** If it fails, the visitor stays, and the next page tries again. */
  function merge() {
    const [into, from] = [user, currentVisitor()];
    writes = writes.then(async () => {
      await from.first;
      if (!from.token) return;
      const { answer } = await post("login", { token: into.token, visitor: from.token });
      if (answer && user === into) forgetVisitor();
    });
    refreshAll();
  }

  function startOver() {
    views.clear();
    refreshAll();
  }

  // Requests

  /** Until then the server is left alone, except with events. */
  let restUntil = 0;

  /**
   * It never throws. With no answer at all, `status` is 0.
   * @returns {Promise<{ status: number, answer?: any }>}
   */
  async function post(route, content) {
    const body = JSON.stringify(content);
    try {
      // As plain text it needs no preflight. A browser keeps only 64 kB alive.
      const response = await fetch(`${SERVER}v1/public/${route}`, {
        method: "POST",
        body,
        credentials: "omit",
        keepalive: route !== "recommend" && body.length < 20_000,
        signal: AbortSignal.timeout(TIMEOUT),
      });
      const { ok, status, headers } = response;
      if (status === 429) restUntil = Date.now() + 1000 * (Number(headers.get("retry-after")) || 1);
      const answer = await response.json().catch(() => null);
      if (!ok && status !== 401) warn(answer?.detail ?? `status ${status}`);
      return { status, answer: ok && answer };
    } catch (error) {
      if (error.name === "TimeoutError") restUntil = Date.now() + TIMEOUT;
      return { status: 0 };
    }
  }

  /** @param {Identity} who */
  async function call(route, content, who, retries = 2) {
    // Two requests with no token would start two visitors.
    while (!who.token && who.first) if (await Promise.race([who.first, leaving])) break;
    const { token } = who;
    const request = post(route, { ...content, token }).then((result) => {
      if (result.answer?.token) who.token = result.answer.token;
      store(who);
      return result;
    });
    if (!token) who.first = request.then(() => void (who.first = null));
    const result = await request;
    if (result.status !== 401 || !token || !retries) return result;
    if (who.given) warn("the user's token was refused");
    if (who === user) user = null;
    else if (who.stored === token && who === currentVisitor()) forgetVisitor();
    else if (who.token === token) who.token = undefined;
    return call(route, content, currentVisitor(), retries - 1);
  }

  // Events

  /** Recommendations wait for these, and so reflect them. */
  let writes = started;
  /** @type {{ who: Identity, events: any[] } | null} What is tracked in one go. */
  let batch = null;
  /** @type {Map<string, number>} */
  const views = new Map();

  /** For what a page reports as it loads. The server cannot know a new visitor's purchase again. */
  const isRepeat = (type) =>
    type === "purchase" && /reload|back/.test(visit?.type) && !identity().token;

  /**
   * @param {string} type
   * @param {string | number} item
   * @param {{ value?: any, basket?: any, id?: any, recommendation_id?: string }} [details]
   */
  function track(type, item, details) {
    const text = (value) => String(value ?? "") || undefined;
    const { value, basket, id, recommendation_id } = details ?? {};
    const event = { type, item: text(item), basket: text(basket), id: text(id), recommendation_id };
    if (!event.item) return warn(`an event of the type ${type} has no item`);
    if (text(value) && Number(value) >= 0) event.value = Number(value);
    else if (text(value)) warn(`the value ${value} is not a number such as 12.5`);
    if (type === "view" && !recommendation_id) {
      if (views.get(event.item) > Date.now() - VIEW_PERIOD) return;
      views.set(event.item, Date.now());
    }
    const who = hasStarted ? identity() : null;
    if (batch?.who !== who) {
      const own = (batch = { who, events: [] });
      const sent = started.then(() => {
        if (batch === own) batch = null;
        const events = own.events.filter(({ type }) => who || !isRepeat(type));
        if (events.length) return send(events, who ?? identity());
      });
      writes = writes.then(() => sent);
    }
    // An order's line has the same id each time that its page is shown.
    const isSame = (other) => ["type", "item", "basket"].every((key) => other[key] === event[key]);
    event.id ??=
      type === "purchase" && event.basket
        ? JSON.stringify([event.basket, event.item, batch.events.filter(isSame).length])
        : crypto.getRandomValues(new Uint32Array(3)).join("-");
    batch.events.push(event);
  }

  /** @param {Identity} who */
  async function send(events, who, retries = 2) {
    const isSplit = events.length > MAX_EVENTS;
    const { status } = isSplit ? { status: 400 } : await call("events", { events }, who);
    if (status === 400 && events.length > 1) {
      // One bad event must not take the others with it.
      const half = events.length >> 1;
      await Promise.all([send(events.slice(0, half), who), send(events.slice(half), who)]);
    } else if (retries && (status === 429 || (who.token && (!status || status >= 500)))) {
      // Without a token, a repeat would count for a second visitor.
      const pause = Math.max(restUntil - Date.now(), 0) + (1000 + Math.random() * 2000) / retries;
      Promise.race([sleep(pause), leaving]).then(() => send(events, who, retries - 1));
    }
  }

  /**
   * @param {string} placement
   * @param {{ history?: any[], exclude?: any[] }} [options]
   */
  async function recommend(placement, { history = [], exclude = [] } = {}) {
    await started;
    await writes;
    if (Date.now() < restUntil) return { items: [] };
    const request = {
      placement,
      history: history.slice(-MAX_HISTORY).map(String),
      exclude: exclude.slice(0, MAX_EXCLUDE).map(String),
    };
    const { answer } = await call("recommend", request, identity());
    if (!Array.isArray(answer?.items)) return { items: [] };
    delete answer.token;
    return answer;
  }

  class TrackedEvent extends HTMLElement {
    static observedAttributes = ["type", "item", "basket", "value"];
    #sent = "";

    attributeChangedCallback() {
      this.connectedCallback();
    }

    async connectedCallback() {
      const isLoading = !hasStarted;
      await started;
      const values = TrackedEvent.observedAttributes.map((name) => this.getAttribute(name));
      const [type, item, basket, value] = values;
      if (!this.isConnected || !item || this.#sent === JSON.stringify(values)) return;
      this.#sent = JSON.stringify(values);
      if (isLoading && isRepeat(type)) return;
      track(type ?? "view", item, { basket, value });
    }
  }

  /** @param {Event} event */
  function trackCart(event) {
    const path = /** @type {HTMLElement[]} */ (event.composedPath());
    const marked = path.find((element) => element.dataset?.nextupCart);
    if (marked && (marked.localName === "form") === (event.type === "submit"))
      track("cart", marked.dataset.nextupCart);
  }

  // Fields. The usual names are those of the console's attributes.js.

  const NAMES = {
    title: "title name producttitle productname itemtitle itemname movietitle booktitle headline",
    price: "saleprice price variantprice regularprice",
    link: "url link producturl productlink itemurl pageurl permalink canonicalurl href",
    currency: "currency currencycode pricecurrency",
  };
  const PICTURE_NAME = /image|img|picture|photo|thumb|poster|cover|artwork|^imurl$/i;
  const PICTURE_PATH = /\.(avif|gif|jpe?g|png|svg|webp)$/i;

  const texts = (value) =>
    [value ?? []]
      .flat()
      .map((part) => String(part).trim())
      .filter(Boolean);
  const addresses = (value) =>
    texts(value).flatMap((part) => part.split(/[\s,|;]+(?=https?:\/\/)/));
  const plain = (name) => name.toLowerCase().replace(/:(token|float)(_seq)?$|[^\p{L}\p{N}]/gu, "");

  /** Nothing, unless it leads to the web. */
  function webUrl(address) {
    const url = address && attempt(() => new URL(address, document.baseURI));
    return /^https?:$/.test(url?.protocol) ? url.href : undefined;
  }

  function usualPicture(fields) {
    const names = Object.keys(fields);
    const named = names.filter((name) => PICTURE_NAME.test(name));
    const all = (some) => some.flatMap((name) => addresses(fields[name])).filter(webUrl);
    const isWhole = (address) => /^https?:\/\//i.test(address);
    const isFile = (address) => PICTURE_PATH.test(new URL(webUrl(address)).pathname);
    return (
      all(named).find(isWhole) ??
      all(names).filter(isWhole).find(isFile) ??
      all(named).find((address) => address[0] === "/" || isFile(address))
    );
  }

  /** Feeds write a price as "9.50 EUR". Any other text stays as it is. */
  function formatPrice(price, currency, language) {
    const [, amount, own] = /^(\d+(?:\.\d+)?)(?: ([A-Z]{3}))?$/.exec(price) ?? [];
    if (!amount) return price;
    const locale = attempt(() => Intl.getCanonicalLocales(language.replaceAll("_", "-")));
    const format = (options) => attempt(() => Number(amount).toLocaleString(locale, options));
    return (
      format({ style: "currency", currency: own ?? currency }) ??
      format({ minimumFractionDigits: 2, maximumFractionDigits: 2 })
    );
  }

  /**
   * @param {{ id: string, fields?: Record<string, any> }} item
   * @param {HTMLElement} widget
   */
  function describe({ id, fields: own }, widget) {
    const fields = { __proto__: null, ...own, id };
    const found = (role) => {
      const pattern = widget.getAttribute(`${role}-pattern`);
      const named = widget.getAttribute(`${role}-field`);
      if (pattern) {
        const parts = pattern.split(/{(.+?)}/);
        const values = parts.map((part, at) => (at % 2 ? texts(fields[part])[0] : part));
        const escaped = (part, at) =>
          at % 2 ? encodeURIComponent(part).replaceAll("%2F", "/") : part;
        return values.includes(undefined) ? undefined : values.map(escaped).join("");
      }
      if (named !== null) return (role === "picture" ? addresses : texts)(fields[named])[0];
      if (role === "picture") return usualPicture(fields);
      const spelt = (usual) => Object.keys(fields).filter((name) => plain(name) === usual);
      const names = NAMES[role].split(" ").flatMap(spelt);
      const values = names.flatMap((name) => texts(fields[name]));
      // Some shops write a sale price of 0 where there is none.
      return values.find((value) => role !== "price" || Number(value) !== 0) ?? values[0];
    };
    const currency = found("currency") ?? widget.getAttribute("currency") ?? settings.currency;
    const language = (widget.closest("[lang]") ?? document.documentElement).getAttribute("lang");
    return {
      id,
      fields,
      title: found("title") ?? id,
      price: formatPrice(found("price"), currency, language),
      picture: webUrl(found("picture")),
      link: webUrl(found("link")),
    };
  }

  // The widget. Its height depends on neither its width nor its items.

  const sheet = new CSSStyleSheet();
  sheet.replaceSync(`
:host { display: block; min-height: 20em; width: -moz-available; width: -webkit-fill-available }
:host([hidden]) { display: none }
:host([data-collapsed]) { display: none !important }
[hidden] { display: none !important }
[part=frame] { display: flex; flex-direction: column; height: 100%; min-height: inherit }
h2 { margin: 0 0 .5em; font-size: 1.25em; line-height: 1.3; overflow: hidden; white-space: nowrap; text-overflow: ellipsis }
[part=list] { display: flex; flex: 1; gap: 1em; overflow-x: auto; contain: inline-size; scrollbar-width: thin }
[part=item] { display: grid; grid-template-columns: 100% }
[part=item], ::slotted(*) { flex: 1 0 min(11em, 60%); min-width: 0; max-width: 16em }
[part=card] { display: grid; grid-template: 1fr 4.9em / 100%; gap: .5em; border-radius: .6em; color: inherit; line-height: 1.35; text-decoration: none }
[part=card]:focus-visible { outline: 0 }
[part=card]:focus-visible [part=tile], [part=list]:focus-visible { outline: 3px solid; outline-offset: -3px }
a:is(:hover, :focus-visible) [part=title] { text-decoration: underline }
[part=tile] { position: relative; display: grid; place-items: center; overflow: hidden; border-radius: inherit; background: #8882 }
[part=tile]::before { content: attr(data-initial); font-size: 3em; opacity: .25 }
img { position: absolute; width: 100%; height: 100%; object-fit: cover }
[part=card]:focus-visible img { clip-path: inset(5px round .35em) }
[part=title] { display: -webkit-box; -webkit-box-orient: vertical; -webkit-line-clamp: 2; overflow: hidden; overflow-wrap: anywhere }
[part=price] { display: block; margin-top: .15em; overflow: hidden; font-weight: 600; white-space: nowrap; text-overflow: ellipsis }
`);

  /** @returns {HTMLElement} */
  function element(tag, attributes, ...children) {
    const made = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes))
      if (value) made.setAttribute(name, value);
    made.append(...children.filter(Boolean));
    return made;
  }

  function defaultCard({ title, price, picture, link }) {
    const image = picture && element("img", { part: "picture", loading: "lazy", src: picture });
    image?.setAttribute("alt", "");
    image?.addEventListener("error", () => image.remove());
    const tile = { part: "tile", "aria-hidden": "true", "data-initial": !image && [...title][0] };
    return element(
      link ? "a" : "div",
      { part: "card", href: link },
      element("div", tile, image),
      element(
        "div",
        {},
        element("span", { part: "title", dir: "auto" }, title),
        price && element("span", { part: "price" }, price),
      ),
    );
  }

  /** Each binding has one harmless target, so no value can become markup, style or script. */
  function templateCard(item, template) {
    // A framework may have put the children beside the template's content.
    const nodes = (template.hasChildNodes() ? template : template.content).childNodes;
    const card = element("div", {}, ...[...nodes].map((node) => document.importNode(node, true)));
    const bind = (selector, name, set) => {
      for (const target of card.querySelectorAll(`${selector}[data-nextup-${name}]`)) {
        const key = target.getAttribute(`data-nextup-${name}`);
        set(target, texts(Object.hasOwn(item, key) ? item[key] : item.fields[key]));
      }
    };
    const setUrl = (name) => (target, values) => {
      const url = webUrl(values[0]);
      if (url) target.setAttribute(name, url);
    };
    bind(":not(script, style)", "text", (target, all) => (target.textContent = all.join(", ")));
    bind("a", "href", setUrl("href"));
    bind("img", "src", setUrl("src"));
    bind(":is(input, button)", "value", (target, [value = ""]) => (target.value = value));
    bind("", "cart", (target, [id = item.id]) => (target.dataset.nextupCart = id));
    return card;
  }

  /** @type {Set<Widget>} */
  const widgets = new Set();
  /** Widgets ask one after another, so that each knows what the others show. */
  let turns = started;
  let isUpgrading = true;

  function refreshAll() {
    for (const widget of widgets) widget.refresh();
  }

  /** An empty widget gives up its place only below the fold, where nobody sees the page move. */
  const collapser = new IntersectionObserver((entries) => {
    for (const { target, boundingClientRect } of entries)
      if (boundingClientRect.top >= innerHeight && target.matches("[data-state=empty]"))
        target.toggleAttribute("data-collapsed", true);
  });

  class Widget extends HTMLElement {
    static observedAttributes = [
      ..."placement item history exclude heading currency template".split(" "),
      ..."title price picture link currency".split(" ").map((role) => `${role}-field`),
      "link-pattern",
      "picture-pattern",
    ];
    #heading = element("h2", { part: "heading" });
    #list = element("div", { part: "list", role: "list" });
    #frame = element("div", { part: "frame", hidden: "hidden" }, this.#heading, this.#list);
    /** @type {string[]} */
    #shown = [];
    #isWaiting = false;
    #viewed = "";

    constructor() {
      super();
      // If the page has been seen with no place for it, making one must wait for items.
      if (isUpgrading && performance.getEntriesByType("paint").length) {
        const { top } = this.getBoundingClientRect();
        const isBare = !this.querySelector("svg") && !this.clientHeight;
        this.toggleAttribute("data-collapsed", isBare && top < innerHeight);
      }
      const root = this.attachShadow({ mode: "open" });
      root.adoptedStyleSheets = [sheet];
      root.append(this.#frame);
      this.#list.addEventListener("focusin", ({ target }) => {
        if (target instanceof Element && target.matches(":focus-visible"))
          target.scrollIntoView({ block: "nearest", inline: "nearest" });
      });
    }

    connectedCallback() {
      widgets.add(this);
      this.refresh();
    }

    disconnectedCallback() {
      widgets.delete(this);
      collapser.unobserve(this);
    }

    attributeChangedCallback(_, before, now) {
      if (before !== now) this.refresh();
    }

    /** Asks again. The cards stay until the answer comes. */
    refresh() {
      this.#trackView();
      if (this.#isWaiting || !widgets.has(this)) return;
      this.#isWaiting = true;
      this.dataset.state ??= "loading";
      turns = turns.then(() => this.#load()).catch(warn);
    }

    async #trackView() {
      await started;
      const item = this.isConnected ? this.getAttribute("item") : null;
      if (item && item !== this.#viewed) track("view", item);
      this.#viewed = item;
    }

    #ids(name) {
      const list = this.getAttribute(name) ?? "";
      return texts((list[0] === "[" && attempt(() => JSON.parse(list))) || list.split(","));
    }

    async #load() {
      this.#isWaiting = false;
      if (!this.isConnected) return;
      const [placement, item] = [this.getAttribute("placement"), this.getAttribute("item")];
      const others = [...widgets].filter((other) => other !== this && !other.#isWaiting);
      const exclude = [...this.#ids("exclude"), ...others.flatMap((other) => other.#shown)];
      const history = [...this.#ids("history"), ...(item ? [item] : [])];
      const answer = placement ? await recommend(placement, { history, exclude }) : { items: [] };
      // Something has changed meanwhile, so the answer is stale.
      if (this.#isWaiting || !this.isConnected) return;
      const items = answer.items.filter(({ id }) => !exclude.includes(id));
      this.#draw(
        items.map((one) => describe(one, this)),
        answer.recommendation_id,
      );
    }

    #draw(items, recommendation_id) {
      const name = this.getAttribute("template");
      const root = /** @type {Document} */ (this.getRootNode());
      const template = name ? root.getElementById(name) : this.querySelector("template");
      const cards = items.map((item) => {
        const card = template
          ? templateCard(item, template)
          : element("div", {}, defaultCard(item));
        card.setAttribute("role", "listitem");
        card.setAttribute(template ? "slot" : "part", "item");
        for (const type of ["click", "auxclick"])
          card.addEventListener(type, (event) => this.#click(event, item, recommendation_id), true);
        return card;
      });
      const hadFocus = this.matches(":focus-within");
      for (const old of this.querySelectorAll(":scope > [slot=item]")) old.remove();
      this.#list.replaceChildren(...(template ? [element("slot", { name: "item" })] : cards));
      if (template) this.append(...cards);

      const heading = this.getAttribute("heading");
      const control = cards.map((card) => card.querySelector("a[href], button")).find(Boolean);
      this.#heading.textContent = heading;
      this.#heading.hidden = !heading;
      this.#list.setAttribute("aria-label", heading || "Recommendations");
      // With nothing to tab to, the row itself takes the keys that scroll it.
      this.#list.tabIndex = control ? -1 : 0;
      this.#list.scrollLeft = 0;
      this.#frame.hidden = !items.length;
      this.#shown = items.map(({ id }) => id);
      this.dataset.state = items.length ? "ready" : "empty";
      collapser.unobserve(this);
      if (items.length) delete this.dataset.collapsed;
      else collapser.observe(this);
      if (hadFocus) (control ?? this.#list).focus({ preventScroll: true });
      this.#tell("nextup-render", { items, recommendation_id });
    }

    #click(event, item, recommendation_id) {
      const control = event.target.closest("a[href], button");
      if (!event.currentTarget.contains(control) || event.button > 1) return;
      track("click", item.id, { recommendation_id });
      const isModified = ["button", "ctrlKey", "metaKey", "shiftKey", "altKey"].some(
        (key) => event[key],
      );
      if (isModified || !control.href || control.target) return;
      if (!this.#tell("nextup-navigate", { item, url: control.href })) event.preventDefault();
    }

    #tell(type, detail) {
      const options = { detail, bubbles: true, cancelable: true, composed: true };
      return this.dispatchEvent(new CustomEvent(type, options));
    }
  }

  // The page's interface

  /** @param {(nextup: object) => any} setup */
  function push(setup) {
    const done = (async () => setup(nextup))().catch(reportError);
    if (!hasStarted) setups.push(done);
  }

  const early = window["nextup"];
  const nextup = (window["nextup"] = { consent, login, logout, track, recommend, push });
  configure(nextup);
  customElements.define("nextup-event", TrackedEvent);
  customElements.define("nextup-widget", Widget);
  isUpgrading = false;
  if (Array.isArray(early)) early.forEach(push);
  for (const type of ["click", "submit"]) addEventListener(type, trackCart, true);
  addEventListener("pageshow", ({ persisted }) => {
    if (!persisted) return;
    leaving = next(window, "pagehide");
    restUntil = 0;
    refreshAll();
  });
})();
