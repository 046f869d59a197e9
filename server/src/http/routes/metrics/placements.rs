//! The metrics of placements and experiments, which every replica reports alike.

use anyhow::Result;

use crate::catalog::{PlacementReport, Rate};
use crate::metrics::Scrape;
use crate::placement::ExperimentReport;

const PLACEMENT_GENERATIONS: usize = 3;

pub fn of_clicks(scrape: &Scrape, placements: &[PlacementReport]) -> Result<()> {
    let rates = || {
        placements.iter().flat_map(|of| {
            let newest = of.generations.iter().take(PLACEMENT_GENERATIONS);
            newest.map(|one| ([of.placement.clone(), one.generation.to_string()], &one.rate))
        })
    };
    let labels = ["placement", "generation"];
    let counts =
        |count: fn(&Rate) -> i64| rates().map(move |(labels, rate)| (labels, count(rate) as f64));
    scrape.gauges(
        "placement_served",
        "Responses in the last 7 days",
        labels,
        counts(|rate| rate.served),
    )?;
    scrape.gauges(
        "placement_clicked",
        "Those of them that were clicked",
        labels,
        counts(|rate| rate.clicked),
    )?;
    let bounds = rates().flat_map(|([placement, generation], rate)| {
        [("estimate", rate.click_through), ("lower", rate.interval[0]), ("upper", rate.interval[1])]
            .map(|(bound, share)| ([placement.clone(), generation.clone(), bound.into()], share))
    });
    let help = "The share that was clicked, with its 95% interval";
    scrape.gauges(
        "placement_click_through_ratio",
        help,
        ["placement", "generation", "bound"],
        bounds,
    )
}

pub fn of_sales(scrape: &Scrape, placements: &[PlacementReport]) -> Result<()> {
    let gauge = |name, help, value: fn(&PlacementReport) -> f64| {
        scrape.gauges(
            name,
            help,
            ["placement"],
            placements.iter().map(|of| ([&of.placement], value(of))),
        )
    };
    gauge("placement_users", "Distinct users in the last 7 days", |of| of.sales.users as f64)?;
    gauge("placement_conversion_ratio", "The share of them who bought", |of| of.sales.conversion)?;
    gauge("placement_revenue", "The revenue credited in those days", |of| of.sales.revenue)
}

pub fn of_experiments(scrape: &Scrape, running: &[ExperimentReport]) -> Result<()> {
    let arms =
        || running.iter().flat_map(|of| of.arms.iter().map(move |(name, arm)| (of, name, arm)));
    let labels = ["experiment", "arm"];
    let users = arms().map(|(of, name, arm)| ([&of.name, name], arm.users as f64));
    scrape.gauges("experiment_users", "Users in each arm", labels, users)?;
    let winners =
        arms().map(|(of, name, _)| ([&of.name, name], f64::from(of.winner.as_ref() == Some(name))));
    scrape.gauges("experiment_winner", "1 for an arm that has won", labels, winners)?;
    let warnings = running.iter().map(|of| ([&of.name], of.warnings.len() as f64));
    scrape.gauges(
        "experiment_warnings",
        "Reasons to distrust its figures",
        ["experiment"],
        warnings,
    )?;
    let figures = arms().flat_map(|(of, name, arm)| {
        let metrics = [
            ("click_through", arm.click_through, arm.intervals.click_through),
            ("conversion", arm.conversion, arm.intervals.conversion),
            ("revenue_per_user", arm.revenue_per_user, arm.intervals.revenue_per_user),
        ];
        metrics.into_iter().flat_map(move |(metric, estimate, [lower, upper])| {
            [("estimate", estimate), ("lower", lower), ("upper", upper)]
                .map(|(bound, value)| ([&of.name, name, metric, bound], value))
        })
    });
    let help = "Each arm's figures per user, with their 95% intervals";
    scrape.gauges("experiment_result", help, ["experiment", "arm", "metric", "bound"], figures)
}
