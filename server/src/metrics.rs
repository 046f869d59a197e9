//! The Prometheus metrics of a server.

use anyhow::Result;
use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
    exponential_buckets,
};

pub struct Metrics {
    registry: Registry,
    pub requests: IntCounterVec,
    pub request_seconds: HistogramVec,
    pub recommended_items: IntCounterVec,
    pub ready: IntGauge,
    pub generation: IntGauge,
    pub generation_damaged: IntGauge,
    pub items: IntGauge,
    pub events: IntGauge,
    pub pending_items: IntGauge,
    pub items_without_vector: IntGauge,
    pub jobs: IntGaugeVec,
    pub memory_budget: IntGauge,
    pub memory_used: IntGaugeVec,
    pub working_set: IntGauge,
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::new_custom(Some("nextup".into()), None)?;
        let gauge = |name, help| register(&registry, IntGauge::new(name, help));
        let gauges = |name, help, label| {
            register(&registry, IntGaugeVec::new(Opts::new(name, help), &[label]))
        };
        let counters = |name, help, labels: &[&str]| {
            register(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let seconds =
            HistogramOpts::new("http_request_duration_seconds", "Time to answer a request")
                .buckets(exponential_buckets(0.000_125, 2.0, 17)?);
        Ok(Self {
            requests: counters(
                "http_requests_total",
                "Requests answered",
                &["route", "method", "status"],
            )?,
            request_seconds: register(&registry, HistogramVec::new(seconds, &["route"]))?,
            recommended_items: counters("recommended_items_total", "Items returned", &["source"])?,
            ready: gauge("ready", "1 if the server can recommend")?,
            generation: gauge("generation", "The generation being served, or 0")?,
            generation_damaged: gauge(
                "generation_damaged",
                "Kept generations that were found damaged",
            )?,
            items: gauge("items", "Items in the catalogue")?,
            events: gauge("events", "Events stored")?,
            pending_items: gauge("pending_items", "New or edited items that wait for a vector")?,
            items_without_vector: gauge(
                "items_without_vector",
                "Items for which the model has no vector",
            )?,
            jobs: gauges("jobs", "Jobs on record", "status")?,
            memory_budget: gauge("memory_budget_bytes", "The memory budget")?,
            memory_used: gauges("memory_used_bytes", "Anonymous and shared memory", "process")?,
            working_set: gauge("working_set_bytes", "Page cache wanted for full speed")?,
            registry,
        })
    }

    pub fn render(&self) -> Result<String> {
        Ok(TextEncoder::new().encode_to_string(&self.registry.gather())?)
    }
}

fn register<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<M>,
) -> Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}
