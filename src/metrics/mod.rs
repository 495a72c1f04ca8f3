//! Prometheus metrics. Labels come from fixed sets: never a tenant, a function or a raw path.

#[cfg(target_os = "linux")]
mod process;

use std::sync::LazyLock;

use prometheus_client::metrics::{
    counter::Counter,
    family::Family,
    gauge::Gauge,
    histogram::{Histogram, exponential_buckets},
};
use prometheus_client::registry::Registry;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

type Labels<const N: usize> = [(&'static str, &'static str); N];
type Seconds<L> = Family<L, Histogram, fn() -> Histogram>;

pub struct Metrics {
    registry: Registry,
    /// By `route`, `method` and `status`.
    pub requests: Seconds<Labels<3>>,
    /// By `source` and `outcome`, which is `answered` for a call that did not fail.
    pub calls: Seconds<Labels<2>>,
    /// By `language`.
    pub cold_starts: Family<Labels<1>, Counter>,
    /// By `state`: `blank` or `assigned`.
    pub workers: Family<Labels<1>, Gauge>,
    pub queued_calls: Gauge,
    /// By `language` and `outcome`.
    pub builds: Family<Labels<2>, Counter>,
    /// By `kind` and `outcome`.
    pub reaped: Family<Labels<2>, Counter>,
    pub objects_read: Counter,
    pub history_dropped: Counter,
    /// By `kind`: `job`, `build` or `rebuild`. Every replica reports the one queue, as for the next.
    pub tasks: Family<Labels<1>, Gauge>,
    pub task_delay: Family<Labels<1>, Gauge>,
    pub usage_delay: Gauge,
    pub store_bytes: Gauge,
    pub store_budget: Gauge,
    pub record_faults: Gauge,
}

impl Metrics {
    fn new() -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(
            to: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            to.register(name, help, metric.clone());
            metric
        }
        let seconds: fn() -> Histogram = || Histogram::new(exponential_buckets(0.000_25, 4.0, 11));
        let mut registry = Registry::default();
        #[cfg(target_os = "linux")]
        registry.register_collector(Box::new(process::ProcessCollector));
        let to = registry.sub_registry_with_prefix("fission_console");
        Self {
            requests: add(to, "request_duration_seconds", "HTTP requests", Family::new_with_constructor(seconds)),
            calls: add(to, "call_duration_seconds", "Function calls", Family::new_with_constructor(seconds)),
            cold_starts: add(to, "cold_starts", "Calls that had to load their function", Family::default()),
            workers: add(to, "workers", "Worker processes of the local engine", Family::default()),
            queued_calls: add(to, "queued_calls", "Calls that wait for their turn", Gauge::default()),
            builds: add(to, "builds", "Compilations and dependency installs", Family::default()),
            reaped: add(to, "reaped", "Expired functions and idle tenants", Family::default()),
            objects_read: add(to, "objects_read", "Objects that were read from the engine", Counter::default()),
            history_dropped: add(to, "history_dropped", "History entries that could not be stored", Counter::default()),
            tasks: add(to, "tasks", "Jobs and builds that have not ended", Family::default()),
            task_delay: add(
                to,
                "task_delay_seconds",
                "How long the oldest task that is due has waited",
                Family::default(),
            ),
            usage_delay: add(to, "usage_delay_seconds", "How long usage has waited to be stored", Gauge::default()),
            store_bytes: add(to, "store_bytes", "The size of all tenants' versions", Gauge::default()),
            store_budget: add(to, "store_budget_bytes", "The most that they may take; 0 is no limit", Gauge::default()),
            record_faults: add(to, "record_faults", "Missing records and files, at the last check", Gauge::default()),
            registry,
        }
    }

    /// The OpenMetrics text.
    pub fn render(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("a String takes any text");
        text
    }
}

/// The value of an `outcome` label.
pub fn outcome<T, E>(result: &Result<T, E>) -> &'static str {
    if result.is_ok() { "ok" } else { "failed" }
}
