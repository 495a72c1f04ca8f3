//! Seeded random changes and calls to one function, from several clients. The answers must fit some serial order.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use parking_lot::Mutex;
use porcupine_rs::{CheckResult, Operation, check_operations_timeout};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::model::{Entrypoint, Serial, Shown, Step};
use super::*;
use crate::faults::amount;

const CLIENTS: usize = 4;
const REQUESTS_EACH: usize = 14;
const KEYS: [&str; 3] = ["X", "Y", "Z"];

#[test]
async fn changes_and_calls_fit_a_serial_order() {
    check(&[shared().await.user()]).await;
}

#[test]
async fn changes_and_calls_through_two_replicas_fit_a_serial_order() {
    needs!(OwnServer, FissionEngine, Tool("postgres"), Tool("weed"));
    let (mut postgres, mut s3) = (Postgres::new().await, S3::new());
    tokio::join!(postgres.start(), s3.start());
    let start = || Server::builder().envs(postgres.settings()).envs(s3.settings()).start();
    let (first, second) = tokio::join!(start(), start());
    let user = first.user();
    check(&[second.login(user.token()), user]).await;
}

async fn check(replicas: &[Client]) {
    for seed in 0..amount("CONSOLE_TEST_HISTORIES", 2) {
        let name = format!("app-{seed}");
        create_with_two_entrypoints(&replicas[0], &name).await;
        let run = Run { name, replicas, began: Instant::now(), history: Mutex::default() };
        join_all((0..CLIENTS).map(|client| run.client(client, seed))).await;
        run.finish().await;

        let history = run.history.into_inner();
        let operations: Vec<_> = history.iter().map(|event| event.operation(&history, replicas.len())).collect();
        assert!(operations.len() > CLIENTS * REQUESTS_EACH / 2, "most requests were refused: {history:#?}");
        let lines: Vec<_> = history.iter().map(|event| format!("{event:?}")).collect();
        let result = check_operations_timeout(&operations, Duration::from_secs(120));
        assert!(result == CheckResult::Ok, "seed {seed}: {result:?}\n{}", lines.join("\n"));
        replicas[0].delete(&format!("functions/{}", run.name)).await.expect(200);
    }
}

/// Times are microseconds since the run began.
#[derive(Debug)]
struct Event {
    replica: usize,
    sent: i64,
    answered: i64,
    step: Step,
}

impl Event {
    /// A warm call reads no store, so it may miss another replica's change, but nothing that its own has answered with.
    fn operation(&self, history: &[Event], replicas: usize) -> Operation<Serial> {
        let mut call_time = self.sent;
        if replicas > 1 && matches!(self.step, Step::Call { .. }) {
            let known = history.iter().filter(|other| {
                other.replica == self.replica
                    && other.answered < self.sent
                    && !matches!(other.step, Step::Call { .. } | Step::Build { .. })
            });
            call_time = known.map(|other| other.sent).max().unwrap_or(0);
        }
        Operation { client_id: None, call_time, return_time: self.answered, op: self.step.clone(), metadata: None }
    }
}

struct Run<'a> {
    name: String,
    replicas: &'a [Client],
    began: Instant,
    history: Mutex<Vec<Event>>,
}

impl Run<'_> {
    async fn client(&self, client: usize, seed: u64) {
        let mut random = StdRng::seed_from_u64(seed * CLIENTS as u64 + client as u64);
        let replica = client % self.replicas.len();
        for request in 0..REQUESTS_EACH {
            let unique = (1 + client * REQUESTS_EACH + request) as u32;
            let api = *["/console/api", "/v1"].choose(&mut random).unwrap();
            let entrypoint = *['a', 'b'].choose(&mut random).unwrap();
            let with_code = Some(entrypoint).filter(|_| random.random_bool(0.3));
            let (key, oldest) = (random.random_range(0..KEYS.len()), random.random_bool(0.5));
            match random.random_range(0..16) {
                0..=2 => self.deploy(replica, unique, with_code).await,
                3..=4 => self.upload(replica, unique, with_code).await,
                5..=7 => self.set_entrypoint(replica, api, entrypoint).await,
                8 => self.set_variable(replica, key, unique, None).await,
                9 => self.set_variable(replica, key, unique, Some(self.read(replica, api).await)).await,
                10 => self.activate(replica, api, oldest).await,
                11 => self.rollback(replica, api).await,
                12 => drop(self.read(replica, api).await),
                13 => self.read_source(replica, api, "").await,
                _ => self.call(replica, api).await,
            }
        }
    }

    /// Waits for the builds, and reads the final state in every way.
    async fn finish(&self) {
        let path = self.path("/v1", "/versions");
        let building = async || {
            let statuses = column(&self.replicas[0], &path, "status").await;
            statuses.into_iter().filter(|status| status == "building").collect()
        };
        until_none("versions are building", building).await;
        let builds: Vec<_> = (self.history.lock().iter())
            .filter_map(|event| match event.step {
                Step::Upload { version, .. } => {
                    Some(Event { answered: self.now(), step: Step::Build { version }, ..*event })
                }
                _ => None,
            })
            .collect();
        self.history.lock().extend(builds);
        for replica in 0..self.replicas.len() {
            let (shown, _) = self.read(replica, "/v1").await;
            self.read_source(replica, "/v1", "").await;
            self.read_source(replica, "/v1", &format!("?version={}", shown.version)).await;
            self.call(replica, "/console/api").await;
        }
    }

    async fn deploy(&self, replica: usize, code: u32, entrypoint: Option<Entrypoint>) {
        let fields = json!({"code": two_entrypoints(code), "entrypoint": entrypoint.map(spelt)});
        let request = self.replicas[replica].put(&self.path("/console/api", "/code")).json(fields);
        self.send(replica, request, &[409], |answer| Step::Deploy {
            code,
            entrypoint,
            version: version(&answer["version"]),
        })
        .await;
    }

    async fn upload(&self, replica: usize, code: u32, entrypoint: Option<Entrypoint>) {
        let named = entrypoint.map(spelt);
        let fields = Vec::from_iter(named.as_deref().map(|named| ("entrypoint", named)));
        let form = form(&fields, "code", zip(&[("main.py", two_entrypoints(code))]));
        let request = self.replicas[replica].post(&self.path("/v1", "/upload")).form(form);
        self.send(replica, request, &[409], |answer| Step::Upload {
            code,
            entrypoint,
            version: version(&answer["version"]),
        })
        .await;
    }

    async fn set_entrypoint(&self, replica: usize, api: &str, entrypoint: Entrypoint) {
        let request = self.replicas[replica].request(if api == "/v1" { "PUT" } else { "PATCH" }, &self.path(api, ""));
        let request = request.json(json!({"entrypoint": spelt(entrypoint)}));
        self.send(replica, request, &[409], |answer| Step::SetEntrypoint { entrypoint, answer: shown(answer) }).await;
    }

    async fn set_variable(&self, replica: usize, key: usize, value: u32, read: Option<(Shown, String)>) {
        let (if_match, etag) = read.unzip();
        let request = self.replicas[replica].patch(&self.path("/console/api", ""));
        let request = request.header("If-Match", etag.as_deref().unwrap_or("*"));
        let request = request.json(json!({"env_vars": {KEYS[key]: value.to_string()}}));
        self.send(replica, request, &[409, 412], |answer| Step::SetVariable {
            key,
            value,
            if_match,
            answer: shown(answer),
        })
        .await;
    }

    /// The oldest version that is kept is the one that a deploy deletes next.
    async fn activate(&self, replica: usize, api: &str, oldest: bool) {
        let kept = column(&self.replicas[replica], &self.path(api, "/versions"), "version").await;
        let is_answered = |number: &u32| {
            let has_made = |event: &Event| match event.step {
                Step::Deploy { version, .. } | Step::Upload { version, .. } => version == *number,
                _ => false,
            };
            *number == 1 || self.history.lock().iter().any(has_made)
        };
        let mut kept = kept.iter().map(version).filter(is_answered);
        let Some(version) = (if oldest { kept.next_back() } else { kept.next() }) else { return };
        let request = self.replicas[replica].post(&self.path(api, &format!("/versions/{version}/activate")));
        self.send(replica, request, &[404, 409], |answer| Step::Activate { version, answer: shown(answer) }).await;
    }

    async fn rollback(&self, replica: usize, api: &str) {
        let request = self.replicas[replica].post(&self.path(api, "/rollback"));
        self.send(replica, request, &[409], |answer| Step::Rollback { answer: shown(answer) }).await;
    }

    async fn read(&self, replica: usize, api: &str) -> (Shown, String) {
        let request = self.replicas[replica].get(&self.path(api, ""));
        let reply = self.send(replica, request, &[], |answer| Step::Read { answer: shown(answer) }).await;
        (shown(&reply.json()), reply.header("etag").unwrap().into())
    }

    async fn read_source(&self, replica: usize, api: &str, query: &str) {
        let request = self.replicas[replica].get(&self.path(api, &format!("/source{query}")));
        let code = |files: &Value| files[0]["content"].as_str().unwrap().split('\'').nth(3).unwrap().parse().unwrap();
        self.send(replica, request, &[], |files| Step::ReadSource { code: code(files) }).await;
    }

    async fn call(&self, replica: usize, api: &str) {
        let request = self.replicas[replica].post(&self.path(api, "/invoke")).json(json!({}));
        let step = |answer: &Value| {
            assert_eq!(answer["status"], 200, "{answer:#}");
            let words: Vec<_> = answer["response_raw"].as_str().unwrap().split(' ').collect();
            let variables = std::array::from_fn(|key| words[2 + key].parse().unwrap());
            Step::Call { code: words[0].parse().unwrap(), entrypoint: words[1].parse().unwrap(), variables }
        };
        self.send(replica, request, &[], step).await;
    }

    /// The answer must be 200 or one of `refusals`.
    async fn send(
        &self,
        replica: usize,
        request: Request,
        refusals: &[u16],
        step: impl FnOnce(&Value) -> Step,
    ) -> Reply {
        let sent = self.now();
        let reply = request.await;
        if refusals.contains(&reply.status) {
            return reply;
        }
        let reply = reply.expect(200);
        self.history.lock().push(Event { replica, sent, answered: self.now(), step: step(&reply.json()) });
        reply
    }

    fn path(&self, api: &str, below: &str) -> String {
        format!("{api}/functions/{}{below}", self.name)
    }

    fn now(&self) -> i64 {
        self.began.elapsed().as_micros() as i64
    }
}

fn spelt(entrypoint: Entrypoint) -> String {
    format!("main.{entrypoint}")
}

fn version(text: &Value) -> u32 {
    number(text) as u32
}

fn shown(model: &Value) -> Shown {
    Shown {
        version: version(model.get("active_version").unwrap_or(&model["version"])),
        entrypoint: model["entrypoint"].as_str().unwrap().chars().last().unwrap(),
        variables: KEYS.map(|key| model["env_vars"].get(key).map_or(0, version)),
        pending: Some(&model["pending_version"]).filter(|pending| !pending.is_null()).map(version),
    }
}
