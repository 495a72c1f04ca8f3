//! A tenant that creates, updates, deletes and calls at random, and records the answers.

use std::collections::{BTreeMap, HashSet};

use futures_util::future::join_all;
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use crate::support::*;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

/// What a function answers, or `None` if there is none.
type State = Option<String>;

#[derive(Clone)]
pub struct Tenant {
    pub user: Client,
    /// A change that got no clear answer may or may not have been made, so a name can be in one of several states.
    possible: BTreeMap<&'static str, Vec<State>>,
    random: SmallRng,
    /// How much of its code is too large for a Package, from 0 to 1.
    pub large_share: f64,
    /// The request ids of its changes.
    acknowledged: Vec<String>,
    unanswered: u64,
    /// Sent, whether or not they were answered.
    calls: u64,
}

fn code(answer: &str) -> String {
    if answer.starts_with("large") { large(answer) } else { says(answer) }
}

impl Tenant {
    fn new(server: &Server, seed: u64) -> Self {
        let possible = NAMES.map(|name| (name, vec![None])).into();
        let random = SmallRng::seed_from_u64(seed);
        Self {
            user: server.user(),
            possible,
            random,
            large_share: 0.0,
            acknowledged: Vec::new(),
            unanswered: 0,
            calls: 0,
        }
    }

    /// One request. An error if the server, or something that it needs, was gone.
    pub async fn step(&mut self) -> Result<(), String> {
        let name = NAMES[self.random.random_range(..NAMES.len())];
        let size = if self.random.random_bool(self.large_share) { "large" } else { "small" };
        let answer = format!("{size} {}", self.random.random::<u32>());
        let possible = self.possible.get_mut(name).unwrap();
        let (request, change) = match self.random.random_range(0..6) {
            _ if possible.last().unwrap().is_none() => (self.user.post_code(name, &code(&answer)), Some(Some(answer))),
            0 => (self.user.delete(&format!("functions/{name}")), Some(None)),
            1 | 2 => (self.user.put_code(name, &code(&answer)), Some(Some(answer))),
            _ => (self.user.call(name), None),
        };
        self.calls += u64::from(change.is_none());
        let reply = match request.try_send().await {
            Ok(reply) if reply.status != 502 => reply,
            unclear => {
                self.unanswered += u64::from(change.is_some());
                possible.extend(change);
                return Err(format!("{unclear:?}"));
            }
        };
        match (reply.status, change) {
            (200 | 201, Some(state)) => {
                *possible = vec![state];
                self.acknowledged.push(reply.header("x-request-id").unwrap().into());
            }
            (200, None) => assert!(possible.contains(&Some(reply.text())), "none of {possible:?}: {reply:?}"),
            (404, _) => assert!(possible.contains(&None), "it was lost: {reply:?}"),
            (409, _) => assert!(possible.len() > 1, "it came back: {reply:?}"),
            _ => panic!("unexpected: {reply:?}"),
        }
        Ok(())
    }

    /// Every acknowledged change is there, and each function has its code, its route and its version.
    pub async fn verify(&mut self) {
        for (name, possible) in &mut self.possible {
            let reply = self.user.get(&format!("functions/{name}")).await;
            let function = (reply.status != 404).then(|| reply.expect(200).json());
            let stored = function.as_ref().map(|function| function["code"].as_str().unwrap());
            let state = possible.iter().find(|state| state.as_deref().map(code).as_deref() == stored);
            assert!(state.is_some(), "{name} is {:.80}, not one of {possible:?}", stored.unwrap_or("absent"));
            *possible = Vec::from_iter(state.cloned());
            let (Some(function), Some(answer)) = (&function, &possible[0]) else {
                self.user.call(name).await.expect(404);
                continue;
            };
            assert_eq!(self.user.call(name).await.expect(200).text(), *answer);
            self.calls += 1;
            let path = format!("/v1/functions/{name}/source?version={}", function["version"].as_str().unwrap());
            assert_eq!(self.user.read(&path).await[0]["content"], code(answer));
        }
    }

    /// Every acknowledged change has its entry.
    pub async fn verify_audit(&self) {
        let (mut entered, mut page) = (HashSet::new(), String::new());
        while let entries @ [.., last] =
            &self.user.read(&format!("/v1/audit?limit=1000{page}")).await.as_array().unwrap()[..]
        {
            entered.extend(entries.iter().filter_map(|entry| entry["request_id"].as_str().map(String::from)));
            page = format!("&before={}", last["id"].as_str().unwrap());
        }
        let missing: Vec<_> = self.acknowledged.iter().filter(|id| !entered.contains(*id)).collect();
        assert!(missing.is_empty(), "the audit lacks the requests {missing:?}");
    }

    /// No call is counted twice.
    pub async fn verify_usage(&self) {
        let counted = number(&self.user.used().await["calls"]);
        assert!(counted <= self.calls, "{counted} calls are counted of {}", self.calls);
    }

    /// For a copy of the server that is being made while the `original` goes on.
    pub fn may_be_as(&mut self, original: &Self) {
        self.possible.iter_mut().for_each(|(name, possible)| possible.extend_from_slice(&original.possible[name]));
    }

    /// The names of its functions, as of the last `verify`.
    pub fn functions(&self) -> Vec<&'static str> {
        self.possible.iter().filter(|(_, possible)| possible[0].is_some()).map(|(name, _)| *name).collect()
    }

    /// Whether its quota counts those functions, each with one package and one route, and nothing else.
    pub async fn is_counted_right(&self) -> bool {
        let count = self.functions().len() as u64;
        self.user.usage().await == [count, count, count, 0]
    }

    pub async fn delete_all(&mut self) {
        for name in self.user.names("functions").await {
            self.user.delete(&format!("functions/{name}")).await.expect(200);
        }
        self.possible.values_mut().for_each(|possible| *possible = vec![None]);
    }
}

pub fn tenants(server: &Server, count: u64) -> Vec<Tenant> {
    (0..count).map(|seed| Tenant::new(server, seed)).collect()
}

/// One request of each tenant, with nothing in its way.
pub async fn step_each(tenants: &mut [Tenant]) {
    join_all(tenants.iter_mut().map(async |tenant| tenant.step().await.unwrap())).await;
}

pub fn tally(tenants: &[Tenant]) -> String {
    let (acknowledged, unanswered) =
        tenants.iter().fold((0, 0), |sum, tenant| (sum.0 + tenant.acknowledged.len(), sum.1 + tenant.unanswered));
    assert!(acknowledged > 0, "the run changed nothing");
    format!("{acknowledged} changes acknowledged, {unanswered} cut short")
}
