// What an item's attributes mean, going by their usual names, and which ones the catalogue has.
// The widget in nextup.js goes by the same names.

const TITLES =
  "title name producttitle productname itemtitle itemname movietitle booktitle headline";
const MAKERS = "brand brandname vendor manufacturer author authors director artist";
const CATEGORIES = "genres genre categories category producttype productcategory section type";
const YEARS = "year releaseyear";
const PRICES = "saleprice price variantprice regularprice";
const LINKS = "url link producturl productlink itemurl pageurl permalink canonicalurl href";
const CURRENCIES = "currency currencycode pricecurrency";
const PICTURE_NAME = /image|img|picture|photo|thumb|poster|cover|artwork|^imurl$/i;
const PICTURE_PATH = /\.(avif|gif|jpe?g|png|svg|webp)$/i;
const MOST_SUGGESTIONS = 200;
const LONGEST_SUGGESTION = 60;
const MOST_FIELDS = 200;

const valuesByName = new Map();
const shownNames = new Set();
const cardNames = new Set();
let categoryName;

/** Notes the attributes of whole items, since no route lists those of the catalogue. */
export function learnFrom(items) {
  for (const item of items) {
    for (const [name, value] of Object.entries(item)) {
      if (!valuesByName.has(name)) valuesByName.set(name, new Set());
      const values = valuesByName.get(name);
      for (const element of [value].flat()) {
        if (values.size < MOST_SUGGESTIONS && String(element).length <= LONGEST_SUGGESTION)
          values.add(element);
      }
    }
    for (const name of Object.values(roles(item))) if (name) shownNames.add(name);
    categoryName ??= roles(item).categories;
    for (const name of Object.values(cardRoles(item))) if (name) cardNames.add(name);
  }
}

export const attributeNames = () => [...valuesByName.keys()];

export const valuesOf = (name) => [...(valuesByName.get(name) ?? [])];

/** A category, or else an attribute with few values. */
export function likeliestToFilterOn() {
  const variety = (name) =>
    valuesOf(name).length > 1 ? valuesOf(name).length : Number.MAX_SAFE_INTEGER;
  return categoryName ?? attributeNames().toSorted((a, b) => variety(a) - variety(b))[0];
}

/** The `fields` that a recommendation needs for `describe`. */
export const shownFields = () => [...shownNames].slice(0, MOST_FIELDS);

/** The `fields` that a widget's cards are drawn from. */
export const cardFields = () => [...cardNames].slice(0, MOST_FIELDS);

/** Whether a widget finds a card's link among these fields. */
export const hasLink = (names) => names.some((name) => LINKS.split(" ").includes(plain(name)));

/** How to show an item. */
export function describe(item) {
  const names = roles(item);
  const texts = (role) => (names[role] ? filled(item[names[role]]).map(String) : []);
  const [[title], [price], categories] = [texts("title"), texts("price"), texts("categories")];
  const facts = [texts("year")[0], texts("maker")[0], price?.replace(/^\d+\.\d$/, "$&0")].filter(
    Boolean,
  );
  return {
    id: item.id,
    title: title ?? item.id,
    facts: facts.length < 2 && title ? [`#${item.id}`, ...facts] : facts,
    categories,
    picture: names.picture && pictureIn(names.picture, item[names.picture]),
  };
}

function usualName(item, spellings) {
  const names = Object.keys(item).filter((name) => filled(item[name]).length);
  return spellings
    .split(" ")
    .flatMap((spelling) => names.filter((name) => plain(name) === spelling))[0];
}

/** A widget is on the shop's own site, so it can also show a picture that has only a path. */
export function cardRoles(item) {
  const { title, price, picture } = roles(item);
  const isPath = (value) => /^\//.test(value) || PICTURE_PATH.test(value.split(/[?#]/)[0]);
  const hasPath = (name) => PICTURE_NAME.test(name) && filled(item[name]).map(String).some(isPath);
  return {
    title,
    price,
    priceAfterSale: usualName(item, PRICES.replace("saleprice ", "")),
    currency: usualName(item, CURRENCIES),
    picture: picture ?? Object.keys(item).find(hasPath),
    link: usualName(item, LINKS),
  };
}

function roles(item) {
  const usual = (spellings) => usualName(item, spellings);
  const pictures = Object.keys(item).filter((name) => pictureIn(name, item[name]));
  return {
    title: usual(TITLES),
    year: usual(YEARS),
    maker: usual(MAKERS),
    price: usual(PRICES),
    categories: usual(CATEGORIES),
    picture: pictures.find((name) => PICTURE_NAME.test(name)) ?? pictures[0],
  };
}

const filled = (value) => [value ?? []].flat().filter((element) => String(element).trim());

// RecBole's headers end in a type, as in `movie_title:token_seq`.
const plain = (name) => name.toLowerCase().replace(/:(token|float)(_seq)?$|[^\p{L}\p{N}]/gu, "");

function pictureIn(name, value) {
  // Some exports put several addresses in one cell.
  const addresses = filled(value).flatMap((element) =>
    String(element)
      .trim()
      .split(/[\s,|;]+(?=https?:\/\/)/),
  );
  const isPicture = (address) =>
    PICTURE_NAME.test(name) || PICTURE_PATH.test(new URL(address).pathname);
  return addresses.find(
    (address) => /^https?:\/\//i.test(address) && URL.canParse(address) && isPicture(address),
  );
}
