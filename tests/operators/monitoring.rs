//! The chart's alert rules and dashboard, with a real Prometheus.

use std::{collections::BTreeSet, fs, path::PathBuf, process::Command};

use fission_console_model::error::Code;
use regex::Regex;

use crate::support::*;
use crate::v1::start_job;

/// The chart's one object for that value of `monitoring`, from after `key`.
fn rendered(value: &str, key: &str) -> String {
    let mut helm = Command::new(tool("helm").unwrap());
    helm.args(["template", concat!(env!("CARGO_MANIFEST_DIR"), "/charts/fission-console")]);
    helm.arg("--show-only=templates/monitoring.yaml")
        .arg(format!("--set=auth.demoLogins=true,monitoring.{value}=true"));
    run(&mut helm).split_once(key).unwrap().1.into()
}

/// A new folder that has the chart's rules as `rules.yaml`.
fn folder_with_rules() -> PathBuf {
    let folder = scratch("prometheus");
    fs::write(folder.join("rules.yaml"), rendered("alertRules", "\nspec:")).unwrap();
    folder
}

/// An alert, and its series, each with its values in health and in trouble. A value is a minute, for half an hour.
type Case = (&'static str, &'static [(&'static str, &'static str, &'static str)]);

#[rustfmt::skip]
const CASES: &[Case] = &[
    ("ApiFailing", &[
        (r#"fission_console_request_duration_seconds_count{route="/v1/functions", status="2xx"}"#, "0+100x30", "0+100x30"),
        (r#"fission_console_request_duration_seconds_count{route="/v1/functions", status="5xx"}"#, "0+1x30", "0+10x30"),
        (r#"fission_console_request_duration_seconds_count{route="/fn", status="5xx"}"#, "0+100x30", "0x30"),
    ]),
    ("CallsFailing", &[
        (r#"fission_console_call_duration_seconds_count{outcome="function_error"}"#, "0+100x30", "0+100x30"),
        (r#"fission_console_call_duration_seconds_count{outcome="upstream_unavailable"}"#, "0x30", "0+5x30"),
    ]),
    ("Down", &[(r#"up{job="fission-console", instance="a"}"#, "0x30", "0x30"), (r#"up{job="fission-console", instance="b"}"#, "1x30", "0x30")]),
    ("HistoryDropped", &[("fission_console_history_dropped_total", "5x30", "0x25 5x4")]),
    ("JobsWaiting", &[(r#"fission_console_task_delay_seconds{kind="job"}"#, "60x30", "0+60x30")]),
    ("OutOfDescriptors", &[(r#"process_open_fds{job="fission-console"}"#, "70x30", "90x30"), (r#"process_max_fds{job="fission-console"}"#, "100x30", "100x30")]),
    ("RecordsMissing", &[("fission_console_record_faults", "0x30", "1x30")]),
    // A budget of 0 is no limit.
    ("StoreNearlyFull", &[("fission_console_store_bytes", "85x30", "85x30"), ("fission_console_store_budget_bytes", "0x30", "100x30")]),
    ("TicksMissed", &[(r#"fission_console_call_duration_seconds_count{outcome="missed_tick"}"#, "1x30", "1x25 2x4")]),
    // The series begins with the first tick that is missed.
    ("TicksMissed", &[(r#"fission_console_call_duration_seconds_count{outcome="missed_tick"}"#, "_x30", "_x25 1x5")]),
    ("UsageNotStored", &[("fission_console_usage_delay_seconds", "1x30", "0+60x30")]),
];

#[test]
fn each_alert_fires_in_trouble_and_not_in_health() {
    needs!(OwnServer, LocalEngine, Tool("helm"), Tool("promtool"));
    let folder = folder_with_rules();
    let rules = fs::read_to_string(folder.join("rules.yaml")).unwrap();
    let alerts: BTreeSet<_> =
        rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: FissionConsole")).collect();
    assert_eq!(alerts, CASES.iter().map(|case| case.0).collect());

    let test = |(alert, series): &Case, fires: bool| {
        let series =
            series.iter().map(|(name, good, bad)| json!({"series": name, "values": if fires { bad } else { good }}));
        let expr = format!(r#"count(ALERTS{{alertname="FissionConsole{alert}", alertstate="firing"}}) or vector(0)"#);
        let expected =
            json!({"expr": expr, "eval_time": "30m", "exp_samples": [{"labels": "{}", "value": u8::from(fires)}]});
        json!({"interval": "1m", "input_series": Vec::from_iter(series), "promql_expr_test": [expected]})
    };
    let tests: Vec<_> = CASES.iter().flat_map(|case| [test(case, false), test(case, true)]).collect();
    fs::write(folder.join("tests.yaml"), json!({"rule_files": ["rules.yaml"], "tests": tests}).to_string()).unwrap();
    for arguments in [["check", "rules", "rules.yaml"], ["test", "rules", "tests.yaml"]] {
        let output = Command::new(tool("promtool").unwrap()).args(arguments).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    }
}

struct Prometheus {
    api: Client,
    _process: Process,
}

impl Prometheus {
    async fn scraping(server: &Server) -> Self {
        let (folder, address) = (folder_with_rules(), format!("127.0.0.1:{}", free_port()));
        let targets = json!([{"targets": [server.url().strip_prefix("http://")]}]);
        let job = json!({"job_name": "fission-console", "scrape_interval": "1s", "static_configs": targets});
        fs::write(
            folder.join("config.yaml"),
            json!({"rule_files": ["rules.yaml"], "scrape_configs": [job]}).to_string(),
        )
        .unwrap();
        let mut command = Command::new(tool("prometheus").unwrap());
        command.args(["--config.file=config.yaml", "--storage.tsdb.path=data", "--web.listen-address", &address]);
        let mut process = Process::spawn(command.current_dir(folder));
        let api = Server::at(format!("http://{address}")).anonymous();
        eventually("Prometheus is ready", async || {
            assert!(process.exited().is_none(), "{}", process.stderr());
            api.get("/-/ready").try_send().await.ok().filter(|reply| reply.status == 200)
        })
        .await;
        Self { api, _process: process }
    }

    async fn has_result(&self, query: &str) -> bool {
        let query: String = url::form_urlencoded::byte_serialize(query.as_bytes()).collect();
        self.api.read(&format!("/api/v1/query?query={query}")).await["data"]["result"] != json!([])
    }

    async fn until_each_has_a_result(&self, queries: &[String]) {
        let empty = async || {
            let mut empty = Vec::new();
            for query in queries {
                if !self.has_result(query).await {
                    empty.push(query);
                }
            }
            empty
        };
        until_none("these have no result", empty).await;
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().filter(|items| !items.is_empty()).unwrap_or_else(|| panic!("no items in {list}"))
}

/// A query for each metric that a rule names, and for each of its label matchers.
fn parts_of(rule: &str) -> Vec<String> {
    // A healthy server has no series for these.
    let failures = [Code::Unreachable, Code::Internal, Code::MissedTick].map(|code| code.as_str());
    let mut parts = Vec::new();
    for selector in Regex::new(r"\b((?:fission_console|process)_\w+|up)(?:\{(.*?)\})?").unwrap().captures_iter(rule) {
        parts.push(selector[1].to_owned());
        for matcher in selector.get(2).iter().flat_map(|matchers| matchers.as_str().split(',')) {
            match matcher.strip_prefix("outcome=") {
                Some(values) => {
                    assert!(values.trim_matches(['~', '"']).split('|').all(|it| failures.contains(&it)), "{rule}")
                }
                None => parts.push(format!("{}{{{matcher}}}", &selector[1])),
            }
        }
    }
    assert!(!parts.is_empty(), "{rule}");
    parts
}

#[test]
async fn the_dashboard_and_the_rules_read_what_a_server_reports() {
    needs!(OwnServer, LocalEngine, Node, Tool("helm"), Tool("prometheus"));
    let server = Server::builder().flag("--store-budget", "1Gi").flag("--max-running-jobs", "1").start().await;
    let (prometheus, user) = (Prometheus::scraping(&server).await, server.user());
    user.upload("built", Node, &with_install_script(&says_in(Node, "hello"), "true"), &[]).await.expect(201);
    user.create("refuses", Python, "def main(event, context): return 'no', 503").await;
    user.call("refuses").await.expect(503);
    user.create_with("slow", Python, "import time\ndef main(): time.sleep(600)", json!({"timeout": 600})).await;
    for _ in 0..2 {
        start_job(&user, json!({"function": "slow"})).await;
    }

    let mut queries = Vec::from(
        [
            r#"fission_console_call_duration_seconds_count{source="http", outcome="error_status"} == 1"#,
            r#"fission_console_tasks{kind="job"} == 2"#,
            r#"fission_console_task_delay_seconds{kind="job"} > 0"#,
            "fission_console_store_budget_bytes == 2^30",
            "process_cpu_seconds_total > 0",
            "2^20 < process_resident_memory_bytes < process_virtual_memory_bytes",
            "0 < process_open_fds < process_max_fds",
            "abs(time() - process_start_time_seconds) < 3600",
        ]
        .map(String::from),
    );
    let dashboard: String = serde_json::from_str(&rendered("dashboard", "fission-console.json:")).unwrap();
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    for target in items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"])) {
        let query = target["expr"].as_str().unwrap().replace("$__rate_interval", "5m");
        // Each label of the legend must be in the result.
        let labels = target["legendFormat"].as_str().unwrap().split("{{").filter_map(|rest| rest.split_once("}}"));
        queries.extend(labels.map(|(label, _)| format!(r#"({query}) and on ({label}) {{{label}!=""}}"#)));
        queries.push(query);
    }
    let groups = prometheus.api.read("/api/v1/rules").await;
    let rules = items(&groups["data"]["groups"]).iter().flat_map(|group| items(&group["rules"]));
    let rules: Vec<_> = rules.map(|rule| rule["query"].as_str().unwrap()).collect();
    queries.extend(rules.iter().flat_map(|rule| parts_of(rule)));
    prometheus.until_each_has_a_result(&queries).await;

    // A function's own failure is no alert. Under load, a scrape can time out.
    for rule in rules {
        eventually(&format!("{rule} has no result"), async || (!prometheus.has_result(rule).await).then_some(())).await;
    }
}
