//! Credits clicks and purchases to the responses that led to them.
//!
//! A purchase and its click may arrive in either order, or under two ids that are merged later. So
//! each of those is a reason to review the user's purchases, and a stored event says how much of
//! it is credited already.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_64;

use super::credits::Credits;
use super::purchases::{MOST_EARLY, Purchases, id_of, is_purchase_type};
use super::recommendation_id::{DAYS_TO_CLICK, ResponseId};
use super::sums::CountKey;
use crate::catalog::events::write::ROWS_PER_STATEMENT;
use crate::catalog::items::resolve_aliases;
use crate::catalog::{Event, EventRow, EventWeights};
use crate::store::{Database, Transaction, sql};

/// What there is to credit for the events of one transaction.
pub struct Attribution<'a> {
    installation: &'a str,
    weights: &'a EventWeights,
    clicks: Vec<&'a Event>,
    /// Events that were dropped as copies, and whose credit is one too many.
    copies: Vec<&'a EventRow>,
    /// For each user, the moment from which the purchases are to be reviewed.
    reviews: BTreeMap<&'a str, i64>,
}

impl<'a> Attribution<'a> {
    pub fn new(database: &'a Database, weights: &'a EventWeights) -> Self {
        let (clicks, copies, reviews) = Default::default();
        Self { installation: database.installation(), weights, clicks, copies, reviews }
    }

    pub fn of_new(&mut self, rows: &[&'a EventRow]) {
        self.clicks.extend(
            rows.iter().map(|row| &row.event).filter(|event| event.recommendation_id.is_some()),
        );
        self.of_moved(rows);
    }

    /// For events that a merge has given to another user.
    pub fn of_moved(&mut self, rows: &[&'a EventRow]) {
        for EventRow { event, place, .. } in rows.iter().copied() {
            if event.recommendation_id.is_some()
                || event.value.is_some()
                || is_purchase_type(&event.kind)
            {
                self.review(&event.user, place.moment.saturating_sub(MOST_EARLY));
            }
        }
    }

    /// For live events that were found to be stored already, with some other time.
    pub fn of_matched(&mut self, rows: &'a [EventRow]) {
        self.copies.extend(rows.iter().filter(|row| row.credited.is_some()));
        for EventRow { event, .. } in rows {
            self.clicks.extend(event.recommendation_id.is_some().then_some(event));
            self.review(&event.user, i64::MIN);
        }
    }

    /// For stored events that have turned out not to count.
    pub fn of_removed(&mut self, rows: &'a [EventRow]) {
        self.copies.extend(rows.iter().filter(|row| row.credited.is_some()));
    }

    pub fn review(&mut self, user: &'a str, moment: i64) {
        let first = self.reviews.entry(user).or_insert(moment);
        *first = moment.min(*first);
    }

    /// The events must be stored by now.
    pub async fn credit(self, transaction: &mut Transaction) -> Result<()> {
        let mut credits = Credits::default();
        self.credit_clicks(transaction, &mut credits).await?;
        let purchases = Purchases { installation: self.installation, weights: self.weights };
        for EventRow { event, credited, credited_to, .. } in self.copies {
            let read = |id| purchases.on_record(id);
            if let Some((id, revenue)) = credited_to.as_deref().and_then(read).zip(*credited) {
                credits.take_back(&event.user, &id, revenue);
            }
        }
        purchases.credit(transaction, &Vec::from_iter(self.reviews), &mut credits).await?;
        credits.write(transaction).await
    }

    /// A response counts as clicked once, however many events name it. So does an explored item.
    async fn credit_clicks(
        &self,
        transaction: &mut Transaction,
        credits: &mut Credits,
    ) -> Result<()> {
        let liked = self.clicks.iter().filter(|event| self.weights.of(event) > 0.0);
        let mut clicks = Vec::from_iter(liked.filter_map(|&event| {
            Some((
                event,
                ResponseId::read_recent(
                    event.recommendation_id.as_ref()?,
                    self.installation,
                    DAYS_TO_CLICK,
                )?,
            ))
        }));
        let unmatched = clicks.iter().filter(|(event, id)| !id.showed(&event.item));
        let unmatched =
            Vec::from_iter(BTreeSet::from_iter(unmatched.map(|(event, _)| &*event.item)));
        let ids = resolve_aliases(transaction, &unmatched).await?;
        clicks.retain(|(event, id)| id.showed(id_of(&ids, &event.item)));

        let mut marks = BTreeMap::<String, (CountKey, Option<&str>)>::new();
        for (event, id) in &clicks {
            let head = ResponseId::head(event.recommendation_id.as_deref().unwrap_or_default());
            let item = id_of(&ids, &event.item);
            marks.insert(head.to_owned(), (id.key, None));
            if id.explored(item) {
                marks.insert(
                    format!("{head}{:016x}", xxh3_64(item.as_bytes())),
                    (id.key, Some(item)),
                );
            }
            credits.add_click(&event.user, id);
        }
        for some in Vec::from_iter(marks.keys()).chunks(ROWS_PER_STATEMENT) {
            let new = sql("INSERT INTO clicks (recommendation_id) VALUES")
                .rows(some.iter().map(|&mark| [mark.into()]))
                .push(" ON CONFLICT DO NOTHING RETURNING recommendation_id")
                .kept_if(some.len() == 1);
            for mark in new.values::<String>(&mut *transaction).await? {
                match marks[&mark] {
                    (_, Some(item)) => {
                        credits.trials.entry(item.to_owned()).or_default().clicked += 1
                    }
                    (key, None) => credits.sums.entry(key).or_default().clicked += 1,
                }
            }
        }
        Ok(())
    }
}
