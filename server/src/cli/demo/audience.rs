//! A simulated audience: what its viewers like, and what they did before the demo began.

use rand::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

pub const FILMS: &str = include_str!("../../../assets/films.jsonl");
/// Those who have a past. Higher numbers are new visitors.
pub const REGULARS: u32 = 400;
const PAST_SECONDS: i64 = 28 * 86_400;

#[derive(Deserialize)]
pub struct Film {
    pub id: String,
    pub title: String,
    pub genres: Vec<String>,
    pub price: f64,
    year: u32,
    director: String,
    series: Option<String>,
    /// Drawn at random. It says nothing about the real film.
    #[serde(skip)]
    fame: f64,
}

pub struct Audience {
    pub films: Vec<Film>,
}

pub struct Viewer<'a> {
    pub name: String,
    /// A film whose genres the viewer likes.
    favourite: &'a Film,
}

impl Audience {
    pub fn new() -> serde_json::Result<Self> {
        let mut films: Vec<Film> =
            FILMS.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        let mut rng = StdRng::seed_from_u64(1);
        for film in &mut films {
            let least = if film.series.is_some() { 1.2 } else { 0.0 };
            film.fame = rng.random_range(least..2.0_f64).exp();
        }
        Ok(Self { films })
    }

    /// A number always gives the same taste.
    pub fn viewer(&self, number: u32) -> Viewer<'_> {
        let kind = if number <= REGULARS { "viewer" } else { "visitor" };
        let favourite = self.any_film(&mut StdRng::seed_from_u64(number.into()));
        Viewer { name: format!("{kind}-{number:03}"), favourite }
    }

    pub fn any_film(&self, rng: &mut StdRng) -> &Film {
        &self.films[rng.random_range(0..self.films.len())]
    }

    /// The film that a viewer goes to, from the one in view if there is one.
    pub fn choose<'a>(
        &'a self,
        viewer: &Viewer,
        from: Option<&Film>,
        rng: &mut StdRng,
    ) -> &'a Film {
        let weight = |film: &Film| {
            film.fame * viewer.interest_in(film) * from.map_or(1.0, |from| from.leads_to(film))
        };
        self.films.choose_weighted(rng, weight).unwrap_or(&self.films[0])
    }

    /// The regulars' visits before `now`, in Unix seconds. Each has views, and may end in a rental.
    pub fn past_events(&self, now: i64) -> Vec<Value> {
        let (mut events, mut rng) = (Vec::new(), StdRng::seed_from_u64(2));
        for viewer in (1..=REGULARS).map(|number| self.viewer(number)) {
            let visits = 0..rng.random_range(2..=5);
            let mut starts =
                Vec::from_iter(visits.map(|_| now - rng.random_range(1800..PAST_SECONDS)));
            starts.sort_unstable();
            let mut rented = Vec::<&Film>::new();
            for mut time in starts {
                let mut viewed = Vec::<&Film>::new();
                for _ in 0..rng.random_range(2..=4) {
                    let film = self.choose(&viewer, viewed.last().copied(), &mut rng);
                    time += rng.random_range(30..240);
                    events.push(timed(viewer.views(film), time));
                    if viewed.iter().all(|earlier| earlier.id != film.id) {
                        viewed.push(film);
                    }
                }
                if rng.random_bool(0.55) {
                    // Some rent their first film again and again.
                    viewed.retain(|film| rented.first().is_none_or(|first| first.id != film.id));
                    viewed.truncate(rng.random_range(2..=3));
                    viewed.extend(rented.first().filter(|_| rng.random_bool(0.5)));
                    let order = format!("order-{}", events.len());
                    events.extend(
                        viewed.iter().map(|film| timed(viewer.rents(film, &order), time + 60)),
                    );
                    rented.extend(viewed);
                }
            }
        }
        events
    }
}

impl Viewer<'_> {
    /// From near 0, to 1 for a film with all the genres that the viewer likes.
    pub fn interest_in(&self, film: &Film) -> f64 {
        0.04 + 0.96 * self.favourite.likeness_to(film)
    }

    pub fn views(&self, film: &Film) -> Value {
        json!({"user": self.name, "item": film.id, "type": "view"})
    }

    pub fn rents(&self, film: &Film, order: &str) -> Value {
        json!({"user": self.name, "item": film.id, "type": "purchase", "basket": order, "value": film.price})
    }
}

impl Film {
    /// The share of its genres that the other has.
    fn likeness_to(&self, other: &Self) -> f64 {
        let shared = self.genres.iter().filter(|genre| other.genres.contains(genre));
        shared.count() as f64 / self.genres.len().max(1) as f64
    }

    /// How strongly it makes a viewer think of the other.
    fn leads_to(&self, other: &Self) -> f64 {
        if other.id == self.id {
            0.0
        } else if self.series.is_some() && other.series == self.series {
            // Most go on to the nearest film of the series.
            4000.0 / f64::from(self.year.abs_diff(other.year) + 3).powi(2)
        } else if other.director == self.director {
            5.0
        } else {
            0.03 + self.likeness_to(other).powi(2)
        }
    }
}

fn timed(mut event: Value, time: i64) -> Value {
    event["time"] = time.into();
    event
}
