// The figures at the top of the page.

import { ago, count, counted, share } from "../common/format.js";
import { figures, notice } from "../common/parts.js";

/** From this share of unknown items on, the events' ids are likely to be of another kind. */
const WORRYING_SHARE = 0.2;

export function summarySection({ totals, census, latest_events: latest, recommended }) {
  const { items, events } = totals.at(-1);
  // A re-index counts all events, but only those that were there by then.
  const isCounted = census?.all.events > 0 && census.all.events * 2 >= events;
  const [unknown, scope] = isCounted
    ? [census.all, `at the last re-index, ${ago(census.counted_at)}`]
    : [latest, "that came last"];
  const part = ({ events, of_unknown_items: some }) => some / events;
  const since = new Date(recommended.since).toLocaleDateString("en", { dateStyle: "medium" });
  const [about, hasEvents] = [
    recommended.is_exact ? "" : "About ",
    events > 0 && unknown.events > 0,
  ];
  const isLatestNews =
    latest.of_unknown_items > 0 && (!isCounted || part(latest) > part(census.all));
  const worst = isLatestNews ? latest : unknown;
  const examples = worst.examples.map((id) => `“${id}”`).join(", ");
  return [
    figures([
      ["Items", count(items), "In the catalogue"],
      ["Events", count(events), "Stored, of all users"],
      [
        "Events of unknown items",
        hasEvents ? share(part(unknown)) : "–",
        hasEvents
          ? `${count(unknown.of_unknown_items)} of ${count(unknown.events)} ${scope}`
          : "There are no events to count",
      ],
      [
        "Items ever recommended",
        items ? share(recommended.items / items) : "–",
        items
          ? `${about}${count(recommended.items)} of ${count(items)}, since ${since}`
          : "There is no catalogue",
      ],
    ]),
    hasEvents &&
      worst.of_unknown_items > 0 &&
      notice(
        `Of ${isLatestNews ? "the last " : ""}${counted(worst.events, "event")}, ${count(worst.of_unknown_items)} named an item that the catalogue lacks, such as ${examples}. Such events count once it has the item, by id or by alias.`,
        part(worst) >= WORRYING_SHARE ? "warning" : "accent",
      ),
  ];
}
