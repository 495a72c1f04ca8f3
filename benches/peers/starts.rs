//! From code to its first answer, beside starting Functions Framework with that code.

use std::time::Duration;

use tokio::time::sleep;

use crate::figures::{Rounds, heading, row, verdict};
use crate::peers::{self, GREETING, Peer};
use crate::support::{Client, Go, Language, Node, Python, Server, json, says_in};
use crate::timing::{Connection, time};

const TRIES: usize = 15;
/// As between a person's requests: time for a prewarmed worker to replace the one that was taken.
const PAUSE: Duration = Duration::from_millis(200);

pub async fn run() {
    heading("From code to its first answer", &["", "ms", "× starting Functions Framework", "target, ms", ""]);
    for language in [Python, Node, Go] {
        let mut server = peers::ours().await;
        let user = server.user();
        let (mut creates, mut updates, mut peer_starts) = (Rounds::default(), Rounds::default(), Rounds::default());
        for index in 0..if language == Go { 5 } else { TRIES } {
            let name = format!("f{index}");
            let create = json!({"name": name, "language": language.name(), "code": says_in(language, &name)});
            creates.0.push(deploy(&server, &user, ("POST", "functions"), create, &name, &name).await);
            let (path, text) = (format!("functions/{name}/code"), format!("{GREETING} {index}"));
            updates.0.push(
                deploy(&server, &user, ("PUT", &path), json!({"code": says_in(language, &text)}), &name, &text).await,
            );
            if language != Go {
                peer_starts.0.push(peer_start(language).await);
            }
        }
        let report = |what: &str, rounds: &Rounds, target: f64| {
            let ratio = if peer_starts.0.is_empty() { String::new() } else { rounds.over(&peer_starts).to_string() };
            row(&[&format!("{language}: {what}"), rounds, &ratio, &target, &verdict(rounds.median() <= target)]);
        };
        let target = if language == Go { 1500.0 } else { 25.0 };
        report("create, then call", &creates, target);
        report("update, then call", &updates, target);
        if language != Go {
            server.restart().await;
            report("call a function with no worker", &cold_calls(&server, &user).await, 10.0);
        }
    }
}

async fn deploy(
    server: &Server,
    user: &Client,
    (method, path): (&str, &str),
    body: crate::support::Value,
    name: &str,
    answer: &str,
) -> f64 {
    let (connection, route) = (Connection::new(), peers::route(server, user, name));
    sleep(PAUSE).await;
    time(async {
        connection.send(method, &format!("{}/console/api/{path}", server.url()), user.token(), Some(body)).await;
        assert_eq!(connection.send("GET", &route.url, user.token(), None).await, answer);
    })
    .await
}

async fn cold_calls(server: &Server, user: &Client) -> Rounds {
    let (connection, mut rounds) = (Connection::new(), Rounds::default());
    for index in 0..TRIES {
        let route = peers::route(server, user, &format!("f{index}"));
        sleep(PAUSE).await;
        let call = async {
            assert_eq!(connection.send("GET", &route.url, user.token(), None).await, format!("{GREETING} {index}"))
        };
        rounds.0.push(time(call).await);
    }
    rounds
}

async fn peer_start(language: Language) -> f64 {
    sleep(PAUSE).await;
    let mut peer = None;
    let took = time(async { peer = Some(Peer::functions_framework(language).await) }).await;
    let peer = peer.unwrap();
    Connection::new().greet(&peer.endpoint).await;
    peer.stop().await;
    took
}
