// The keys that the user has given. They last as long as the tab.

class Key extends EventTarget {
  #name;
  #value = null;
  /** Why the server refused the last one. */
  error = null;

  constructor(name) {
    super();
    this.#name = name;
    withStorage((storage) => (this.#value = storage.getItem(name)));
  }

  get value() {
    return this.#value;
  }

  set(value) {
    this.#change(value, null);
    withStorage((storage) => storage.setItem(this.#name, value));
  }

  forget(error = null) {
    this.#change(null, error);
    withStorage((storage) => storage.removeItem(this.#name));
  }

  #change(value, error) {
    [this.#value, this.error] = [value, error];
    this.dispatchEvent(new Event("change"));
  }
}

// A browser that blocks site data throws here. A key then lasts until the page is left.
function withStorage(use) {
  try {
    use(sessionStorage);
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
}

export const adminKey = new Key("nextup.admin-key");
export const apiKey = new Key("nextup.api-key");

/** Takes the admin key out of a link that ends in `#key=…`. */
export function takeKeyFromAddress() {
  const [, given] = location.hash.match(/^#key=(.*)/) ?? [];
  if (given === undefined) return;
  history.replaceState(null, "", location.pathname + location.search);
  // Form decoding takes a stray % as it is, but would make a space of a plus.
  const key = new URLSearchParams(`key=${given.replaceAll("+", "%2B")}`).get("key");
  if (key) adminKey.set(key);
}
