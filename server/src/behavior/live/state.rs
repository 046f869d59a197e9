//! Takes events one at a time, and can be stored with a generation.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use nextup_index::mapped::Mapped;

use super::clock::Clock;
use super::item::{HALF_LIVES, Key, LiveItem, Pair, left};
use super::leaders::Leaders;
use super::table::ItemTable;
use super::trend::Trend;
use crate::behavior::covisitation::{BACKWARD_WEIGHT, basket_weight, sequence_weight};
use crate::catalog::links::PAIRED_ITEMS;
use crate::store::{ArrayWriter, Scratch, files};

const SITE: &str = "site";
const ITEMS: &str = "items";
/// An hour, as the second of an item's counts.
const TRAFFIC_HALF_LIFE: f64 = HALF_LIVES[1];

/// What events say as they come. The same events in the same order give the same state.
#[derive(Clone)]
pub struct Live {
    pub trend: Arc<Trend>,
    site: Site,
    table: ItemTable,
    leaders: [Leaders; HALF_LIVES.len()],
    has_pairs: bool,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Site {
    clock: Clock,
    /// The sum of all items' counts, at the clock's time.
    traffic: f64,
}

/// A like. Its items are rows, or else names that have none.
pub struct LiveEvent<'a> {
    pub item: Result<u32, &'a str>,
    pub weight: f32,
    pub time: Option<i64>,
    /// A user who comes back to an item within an hour is still one user.
    pub is_repeat: bool,
    /// Whether the user came from another item in the same visit. That is the first of any `earlier`.
    pub is_onward: bool,
    /// The latest first, each with its weight and whether it shares the event's basket.
    pub earlier: Vec<(Result<u32, &'a str>, f32, bool)>,
}

/// The state as it was after a generation's events.
pub struct StoredLive {
    site: Mapped<Site>,
    items: Mapped<LiveItem>,
}

impl StoredLive {
    pub fn open(folder: &Path) -> Result<Self> {
        let site = Mapped::open(&folder.join(SITE), 1)?;
        Ok(Self { site, items: Mapped::open_any_length(&folder.join(ITEMS))? })
    }
}

impl Live {
    pub fn new(scratch: &Scratch, trend: Trend, stored: Option<&StoredLive>) -> Result<Self> {
        let items = stored.map_or(&[][..], |stored| &stored.items);
        let mut live = Self {
            trend: trend.into(),
            site: stored.map_or_else(Site::zeroed, |stored| stored.site[0]),
            table: ItemTable::new(scratch, items)?,
            leaders: Default::default(),
            has_pairs: false,
        };
        items.iter().for_each(|item| live.rank(item.key));
        Ok(live)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        files::recreate_folder(folder)?;
        let mut site = ArrayWriter::create(&folder.join(SITE))?;
        site.push(self.site)?;
        let mut items = ArrayWriter::create(&folder.join(ITEMS))?;
        self.table.items().try_for_each(|&item| items.push(item))?;
        site.finish().and(items.finish()).map(drop)
    }

    /// From now on the events so far are those of a generation's tables.
    pub fn start_generation(&mut self, trend: Trend) -> Result<()> {
        (self.trend, self.has_pairs) = (trend.into(), false);
        self.table.change_all(LiveItem::forget_added)
    }

    pub fn add(&mut self, event: &LiveEvent) -> Result<()> {
        Arc::make_mut(&mut self.trend).add(event.item, event.weight, event.time);
        let time = event.time.filter(|_| !event.is_repeat).map(|time| self.site.observe(time));
        let (key, now) = (Key::of(event.item), self.now());
        let item = self.table.entry(key, now)?;
        item.added += event.weight;
        if let Some(time) = time {
            item.count(time, event.is_onward);
            self.rank(key);
        }
        for (steps, &(other, weight, is_in_basket)) in (1..).zip(&event.earlier) {
            let (other, is_near) = (Key::of(other), steps <= PAIRED_ITEMS);
            if other == key || !(is_near || is_in_basket) {
                continue;
            }
            let (weight, nearness) = ((weight * event.weight).sqrt(), sequence_weight(steps));
            let in_sequence = weight * nearness;
            let in_basket = if is_in_basket { weight * basket_weight(steps) } else { 0.0 };
            let direct = f32::from(steps == 1 && event.is_onward);
            let sides = [
                (other, key, [nearness, direct], [in_sequence, 0.0, in_basket]),
                (key, other, [nearness * BACKWARD_WEIGHT, 0.0], [0.0, in_sequence, in_basket]),
            ];
            for (from, key, users, added) in sides {
                let item = self.table.entry(from, now)?;
                let [decayed, direct] =
                    users.map(|users| time.map_or([0.0; 2], |time| item.decayed(users, time)));
                item.add_pair(Pair { key, decayed, direct, added });
            }
            self.has_pairs = true;
        }
        Ok(())
    }

    /// Gives a new item the events that named it before it came.
    pub fn adopt(&mut self, name: &str, row: u32) -> Result<()> {
        if self.trend.has_unknown(name) {
            Arc::make_mut(&mut self.trend).adopt(name, row);
        }
        let (old, new, now) = (Key::of(Err(name)), Key::of(Ok(row)), self.now());
        let Some(mut unknown) = self.table.remove(old)? else { return Ok(()) };
        unknown.decay_to(now);
        for pair in unknown.pairs() {
            self.table
                .get_mut(pair.key)?
                .into_iter()
                .for_each(|other| other.rename_in_pairs(old, new));
        }
        self.table.entry(new, now)?.absorb(&unknown);
        self.leaders.iter_mut().for_each(|leaders| leaders.remove(old));
        self.rank(new);
        Ok(())
    }

    /// The time of the latest events, in Unix milliseconds.
    pub fn now(&self) -> i64 {
        self.site.clock.now()
    }

    /// The likes of all items, with a half-life of an hour.
    pub fn traffic(&self) -> f32 {
        self.site.traffic as f32
    }

    pub fn item(&self, row: u32) -> Option<&LiveItem> {
        self.table.get(Key::of(Ok(row)))
    }

    /// The weights of the row's events since the generation.
    pub fn added(&self, row: u32) -> f32 {
        self.item(row).map_or(0.0, |item| item.added)
    }

    /// For each half-life the rows with the highest counts, the best first.
    pub fn leaders(&self) -> impl Iterator<Item = impl Iterator<Item = u32>> {
        self.leaders.iter().map(Leaders::rows)
    }

    /// Whether the events since the generation have formed any.
    pub fn has_pairs(&self) -> bool {
        self.has_pairs
    }

    fn rank(&mut self, key: Key) {
        let Some(item) = self.table.get(key) else { return };
        for (count, leaders) in self.leaders.iter_mut().enumerate() {
            leaders.offer(key, item.standing(count));
        }
    }
}

impl Site {
    /// Returns the time that the event counts as having.
    fn observe(&mut self, time: i64) -> i64 {
        let (before, time) = (self.clock.now(), self.clock.observe(time));
        let left_of = |time| f64::from(left(time, self.clock.now(), TRAFFIC_HALF_LIFE));
        self.traffic = self.traffic * left_of(before) + left_of(time);
        time
    }
}
