//! Simulated visits. They reach the server over HTTP, as a site's back end would send them.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use rand::prelude::*;
use reqwest::{Client, Method};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::audience::{Audience, Film, REGULARS, Viewer};
use crate::serving::repeat;

const BUSY_PAUSE: Duration = Duration::from_millis(180);
/// So that a demo that is left running does not fill the disk.
const QUIET_AFTER: Duration = Duration::from_secs(600);
const QUIET_PAUSE: Duration = Duration::from_secs(2);
/// One film after another is in the news, which draws this share of the visits.
const NEWS_SHARE: f64 = 0.3;
const NEWS_LASTS: Duration = Duration::from_secs(30);
const REGULARS_SHARE: f64 = 0.3;
/// That a viewer clicks the first item of a widget, if it is just what they like.
const CLICK_CHANCE: f64 = 0.3;
const RENTAL_CHANCE: f64 = 0.3;

pub struct Traffic<'a> {
    audience: &'a Audience,
    client: Client,
    url: &'a str,
    key: &'a str,
    started: Instant,
}

impl<'a> Traffic<'a> {
    /// `key` is the admin key of the server at `url`.
    pub fn new(audience: &'a Audience, url: &'a str, key: &'a str) -> Result<Self> {
        let client = Client::builder().no_proxy().tls_certs_only([]).build()?;
        Ok(Self { audience, client, url, key, started: Instant::now() })
    }

    /// Saves a placement for each widget, and starts an experiment on one.
    pub async fn set_up(&self) -> Result<()> {
        let recent = json!({"action": "boost", "filter": {"year": {"$gte": 2020}}, "factor": 1.5,
            "name": "New releases"});
        for (name, mut request, rules) in [
            ("for-you", json!({}), json!([recent])),
            ("similar", json!({"strategy": "model"}), json!([])),
            ("bought-together", json!({"strategy": "together", "fallback": false}), json!([])),
            ("buy-again", json!({"only_seen": true, "event_types": ["purchase"]}), json!([])),
            ("trending", json!({"strategy": "popular"}), json!([])),
        ] {
            (request["limit"], request["fields"]) = (6.into(), json!(["title", "price"]));
            let placement = json!({"request": request, "rules": rules});
            self.call(Method::PUT, &format!("admin/placements/{name}"), placement).await?;
        }
        let arms = json!({
            "personal": {"share": 50},
            "trending": {"share": 50, "request": {"strategy": "popular"}},
        });
        let experiment = json!({"placement": "for-you", "arms": arms});
        self.call(Method::PUT, "admin/experiments/simulated-trial", experiment).await.map(drop)
    }

    /// Runs for ever. A visit fails if, say, someone has deleted the items, and the next one comes.
    pub async fn run(&self) {
        let rng = Mutex::new(StdRng::seed_from_u64(Timestamp::now().as_second().unsigned_abs()));
        repeat("simulate a visit", || async {
            sleep(if self.started.elapsed() < QUIET_AFTER { BUSY_PAUSE } else { QUIET_PAUSE })
                .await;
            self.visit(&mut *rng.lock().await).await
        })
        .await;
    }

    /// A viewer opens a film's page, sees two widgets, and may click on them and rent.
    async fn visit(&self, rng: &mut StdRng) -> Result<()> {
        let is_regular = rng.random_bool(REGULARS_SHARE);
        let numbers = if is_regular { 1..=REGULARS } else { 1_000_000..=9_999_999 };
        let viewer = self.audience.viewer(rng.random_range(numbers));
        let film = match rng.random_bool(NEWS_SHARE) {
            true => self.film_in_the_news(),
            false => self.audience.choose(&viewer, None, rng),
        };
        self.call(Method::POST, "events", json!([viewer.views(film)])).await?;

        let (user, history) = (&viewer.name, [&film.id]);
        let second = match rng.random_range(0..if is_regular { 6 } else { 3 }) {
            0 => json!({"placement": "similar", "user": user}),
            1 => json!({"placement": "bought-together", "history": history}),
            2 => json!({"placement": "trending", "user": user}),
            _ => json!({"placement": "buy-again", "user": user}),
        };
        let requests = json!({"requests": [{"placement": "for-you", "user": user}, second]});
        let answer = self.call(Method::POST, "recommend/batch", requests).await?;

        let (mut events, mut basket) = (Vec::new(), vec![film]);
        for page in answer["responses"].as_array().into_iter().flatten() {
            if let Some(clicked) = self.click(&viewer, page, rng) {
                let mut click = viewer.views(clicked);
                click["recommendation_id"] = page["recommendation_id"].clone();
                events.push(click);
                if basket.iter().all(|other| other.id != clicked.id) {
                    basket.push(clicked);
                }
            }
        }
        if events.is_empty() {
            return Ok(());
        }
        if rng.random_bool(RENTAL_CHANCE) {
            let order = format!("order-{:x}", rng.random::<u64>());
            events.extend(basket.iter().map(|film| viewer.rents(film, &order)));
        }
        self.call(Method::POST, "events", events.into()).await.map(drop)
    }

    fn film_in_the_news(&self) -> &Film {
        let turn = self.started.elapsed().as_secs() / NEWS_LASTS.as_secs();
        self.audience.any_film(&mut StdRng::seed_from_u64(u64::MAX - turn))
    }

    /// A viewer reads a page from its top, with less and less attention.
    fn click(&self, viewer: &Viewer, page: &Value, rng: &mut StdRng) -> Option<&Film> {
        let film = |item: &Value| self.audience.films.iter().find(|film| item["id"] == film.id);
        let mut shown = page["items"].as_array()?.iter().filter_map(film).zip(1..);
        let is_clicked = |&(film, place): &(&Film, u32)| {
            rng.random_bool(CLICK_CHANCE * viewer.interest_in(film) / f64::from(place).sqrt())
        };
        shown.find(is_clicked).map(|(film, _)| film)
    }

    async fn call(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        let request = self.client.request(method, format!("{}/v1/{path}", self.url));
        let response = request.bearer_auth(self.key).body(body.to_string()).send().await?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "/v1/{path} answered {text}");
        Ok(serde_json::from_str(&text)?)
    }
}
