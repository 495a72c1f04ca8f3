//! The server's own process, under the names that Prometheus's clients give it.

use procfs::process::{LimitValue, Process};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::{counter::ConstCounter, gauge::ConstGauge};

#[derive(Debug)]
pub struct ProcessCollector;

impl Collector for ProcessCollector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let Ok((stat, process)) = Process::myself().and_then(|process| Ok((process.stat()?, process))) else {
            return Ok(());
        };
        let mut encode = |name, help, metric: &dyn EncodeMetric| {
            metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
        };
        let seconds = |ticks: u64| ticks as f64 / procfs::ticks_per_second() as f64;
        encode(
            "process_cpu_seconds",
            "User and system CPU time.",
            &ConstCounter::new(seconds(stat.utime + stat.stime)),
        )?;
        let max_fds = process.limits().ok().and_then(|limits| match limits.max_open_files.soft_limit {
            LimitValue::Value(limit) => Some(limit as f64),
            LimitValue::Unlimited => None,
        });
        let started = procfs::boot_time_secs().ok().map(|boot| boot as f64 + seconds(stat.starttime));
        for (name, help, value) in [
            ("process_resident_memory_bytes", "Resident memory.", Some((stat.rss * procfs::page_size()) as f64)),
            ("process_virtual_memory_bytes", "Virtual memory.", Some(stat.vsize as f64)),
            ("process_threads", "Threads.", Some(stat.num_threads as f64)),
            ("process_open_fds", "Open file descriptors.", process.fd_count().ok().map(|count| count as f64)),
            ("process_max_fds", "The limit on file descriptors.", max_fds),
            ("process_start_time_seconds", "When it started, since 1970.", started),
        ] {
            value.map_or(Ok(()), |value| encode(name, help, &ConstGauge::new(value)))?;
        }
        Ok(())
    }
}
