//! The Prometheus metrics of a server: what it counts as it goes, and what is read for one scrape.

use anyhow::Result;
use prometheus::core::Collector;
use prometheus::{
    Counter, GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts,
    Registry, TextEncoder, exponential_buckets,
};

pub struct Metrics {
    registry: Registry,
    pub requests: IntCounterVec,
    pub request_seconds: HistogramVec,
    pub batch_size: Histogram,
    pub rate_limited: IntCounterVec,
    stages: [Histogram; 5],
    pages: IntCounter,
    fallbacks: IntCounter,
    unknown_items: IntCounter,
    /// By source: personal, popular, pinned and explored.
    items: [IntCounter; 4],
}

/// Of one recommendation.
#[derive(Clone, Copy)]
pub enum RequestStage {
    History,
    Text,
    Model,
    Queue,
    Search,
}

/// The figures of one scrape. One that is not known is left out, so none goes stale.
pub struct Scrape(Registry);

impl Metrics {
    pub fn new() -> Result<Self> {
        let registry = new_registry()?;
        let counter = |name, help| register(&registry, IntCounter::new(name, help));
        let counters = |name, help, labels: &[&str]| {
            register(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let seconds = |name, help, label| {
            let options =
                HistogramOpts::new(name, help).buckets(exponential_buckets(0.000_125, 2.0, 17)?);
            register(&registry, HistogramVec::new(options, &[label]))
        };
        let stages = seconds(
            "recommend_stage_duration_seconds",
            "Time in each stage of a recommendation",
            "stage",
        )?;
        let items = counters("recommended_items_total", "Items returned", &["source"])?;
        let sizes = HistogramOpts::new("request_batch_size", "Requests in a batch")
            .buckets(exponential_buckets(1.0, 2.0, 11)?);
        Ok(Self {
            requests: counters(
                "http_requests_total",
                "Requests answered",
                &["route", "method", "status"],
            )?,
            request_seconds: seconds(
                "http_request_duration_seconds",
                "Time to answer a request",
                "route",
            )?,
            batch_size: register(&registry, Histogram::with_opts(sizes))?,
            rate_limited: counters(
                "rate_limited_total",
                "Requests of browsers that a rate limit refused",
                &["limit"],
            )?,
            stages: ["history", "text", "model", "queue", "search"]
                .map(|stage| stages.with_label_values(&[stage])),
            pages: counter("recommendations_total", "Pages returned")?,
            fallbacks: counter(
                "recommend_fallbacks_total",
                "Pages that popular items had to fill",
            )?,
            unknown_items: counter("unknown_items_total", "Ids in requests that no item has")?,
            items: ["personal", "popular", "pinned", "explore"]
                .map(|source| items.with_label_values(&[source])),
            registry,
        })
    }

    pub fn stage(&self, stage: RequestStage) -> &Histogram {
        &self.stages[stage as usize]
    }

    /// `sources` has the number of each item's source.
    pub fn count_page(
        &self,
        sources: impl Iterator<Item = usize>,
        is_filled: bool,
        unknown_items: usize,
    ) {
        self.pages.inc();
        self.fallbacks.inc_by(is_filled.into());
        self.unknown_items.inc_by(unknown_items as u64);
        let mut counts = [0; 4];
        sources.for_each(|source| counts[source] += 1);
        self.items.iter().zip(counts).for_each(|(items, count)| items.inc_by(count));
    }

    pub fn render(&self, Scrape(scraped): &Scrape) -> Result<String> {
        Ok(TextEncoder::new()
            .encode_to_string(&[self.registry.gather(), scraped.gather()].concat())?)
    }
}

impl Scrape {
    pub fn new() -> Result<Self> {
        new_registry().map(Self)
    }

    pub fn gauge(&self, name: &str, help: &str, value: impl Into<Option<f64>>) -> Result<()> {
        self.gauges::<0, &str>(name, help, [], value.into().map(|value| ([], value)))
    }

    pub fn gauges<const N: usize, L: AsRef<str> + std::fmt::Debug>(
        &self,
        name: &str,
        help: &str,
        labels: [&str; N],
        values: impl IntoIterator<Item = ([L; N], f64)>,
    ) -> Result<()> {
        let gauges = register(&self.0, GaugeVec::new(Opts::new(name, help), &labels))?;
        values.into_iter().for_each(|(labels, value)| gauges.with_label_values(&labels).set(value));
        Ok(())
    }

    pub fn counter(&self, name: &str, help: &str, total: u64) -> Result<()> {
        register(&self.0, Counter::new(name, help)).map(|counter| counter.inc_by(total as f64))
    }
}

fn new_registry() -> Result<Registry> {
    Ok(Registry::new_custom(Some("nextup".into()), None)?)
}

fn register<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<M>,
) -> Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}
