//! Runs contenders in turns, and prints medians, spread and ratios as Markdown.

use std::time::{Duration, Instant};

use clap::Parser;

#[derive(Parser)]
pub struct Bench {
    /// Any of: wire, tools, holds, undo, scale. All by default
    pub groups: Vec<String>,
    /// Only the figures whose name contains this
    #[arg(long, default_value = "")]
    only: String,
    #[arg(long, default_value_t = 5)]
    pub rounds: usize,
    /// The length of one contender's turn, where throughput is measured
    #[arg(long, default_value_t = 2)]
    pub seconds: u64,
    /// Cargo passes this
    #[arg(long = "bench", hide = true)]
    _from_cargo: bool,
}

#[derive(Clone, Copy)]
pub enum Unit {
    PerSecond,
    Milliseconds,
    Megabytes,
    RoundTrips,
}

/// A name, and what takes one measurement.
pub type Contender<'a> = (&'a str, &'a mut dyn FnMut() -> f64);

impl Bench {
    pub fn wants(&self, name: &str) -> bool {
        name.contains(&self.only)
    }

    pub fn header(columns: &str) {
        let rule = "|---".repeat(columns.split('|').count());
        println!("| {columns} |\n{rule}|");
    }

    /// Basalt comes first. Each ratio says how many times better it is than that peer.
    pub fn compare(&self, name: &str, unit: Unit, contenders: &mut [Contender<'_>]) {
        if !self.wants(name) {
            return;
        }
        let mut samples = vec![Vec::new(); contenders.len()];
        for round in 0..self.rounds {
            // Who goes first rotates, so that nobody always inherits the same neighbour's leftovers.
            for turn in 0..contenders.len() {
                let index = (turn + round) % contenders.len();
                samples[index].push(contenders[index].1());
            }
        }
        let figures: Vec<_> = samples.into_iter().map(Figure::of).collect();
        let peers = contenders
            .iter()
            .zip(&figures)
            .skip(1)
            .map(|((peer, _), figure)| {
                let ratio = match unit {
                    Unit::PerSecond => figures[0].median / figure.median,
                    _ => figure.median / figures[0].median,
                };
                format!("{peer} {}: **{ratio:.2}×**", figure.show(unit))
            });
        let peers = peers.collect::<Vec<_>>().join("; ");
        println!("| {name} | {} | {peers} |", figures[0].show(unit));
    }

    pub fn alone(&self, name: &str, unit: Unit, mut measure: impl FnMut() -> f64) {
        self.compare(name, unit, &mut [("Basalt", &mut measure)]);
    }

    /// The median time of `work` over the rounds, in milliseconds.
    pub fn median_ms(&self, mut work: impl FnMut()) -> f64 {
        Figure::of((0..self.rounds).map(|_| milliseconds(&mut work)).collect()).median
    }

    /// Calls a second over one turn; `batch` makes some calls and says how many.
    pub fn rate(&self, mut batch: impl FnMut() -> usize) -> f64 {
        let (started, mut calls) = (Instant::now(), 0);
        while started.elapsed() < Duration::from_secs(self.seconds) {
            calls += batch();
        }
        calls as f64 / started.elapsed().as_secs_f64()
    }
}

pub fn milliseconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1000.0
}

/// A process's resident memory, with each page that it shares divided among those that share it.
pub fn resident_megabytes(process: u32) -> f64 {
    megabytes(process, "smaps_rollup", "Pss:")
}

pub fn peak_megabytes(process: u32) -> f64 {
    megabytes(process, "status", "VmHWM:")
}

fn megabytes(process: u32, file: &str, field: &str) -> f64 {
    let text = std::fs::read_to_string(format!("/proc/{process}/{file}")).unwrap();
    let (_, rest) = text.split_once(field).unwrap();
    let kilobytes: f64 = rest.split_whitespace().next().unwrap().parse().unwrap();
    kilobytes / 1024.0
}

/// Three significant digits are as many as a run repeats.
pub fn number(value: f64) -> String {
    match value {
        100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        1.0.. => format!("{value:.2}"),
        _ => format!("{value:.3}"),
    }
}

struct Figure {
    median: f64,
    /// Half the range, as a share of the median.
    spread: f64,
}

impl Figure {
    fn of(mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        let median = samples[samples.len() / 2];
        let spread = (samples[samples.len() - 1] - samples[0]) / 2.0 / median;
        Self { median, spread }
    }

    fn show(&self, unit: Unit) -> String {
        let unit = match unit {
            Unit::PerSecond => "/s",
            Unit::Milliseconds => " ms",
            Unit::Megabytes => " MB",
            Unit::RoundTrips => " round trips",
        };
        format!("{}{unit} ±{:.0}%", number(self.median), self.spread * 100.0)
    }
}
