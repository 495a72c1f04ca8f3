//! The Fission engine as a proxy, beside nginx: both in front of a bare handler that stands in for the router.

use std::{net::TcpListener, time::Duration};

use actix_web::{App, HttpResponse, HttpServer, web};
use bytes::BytesMut;
use fission_console::internals::envelope::{AGENT, Headers};
use fission_console::internals::record::{Head, Record};

use crate::figures::{heading, row, verdict};
use crate::peers::{self, GREETING, Peer};
use crate::support::{Python, fission, json, says_in};
use crate::timing::{column, interleaved};

pub async fn run() {
    let cluster = fission::cluster().await;
    let router = bare_handler();
    let mut server = cluster.server().start().await;
    let user = server.user();
    user.create_with("hello", Python, &says_in(Python, GREETING), json!({"concurrency": 32})).await;
    server.restart_with(|builder| builder.flag("--router-url", format!("http://{router}"))).await;
    let (ours, nginx) = (peers::route(&server, &user, "hello"), Peer::nginx(&router).await);

    // The new server's first sweep of its records reads every tenant, whether or not calls come.
    tokio::time::sleep(Duration::from_secs(35)).await;
    ours.check().await;
    let requests = || cluster.kubernetes.requests_about(&user.namespace());
    let before = requests().len();
    let rates = column(&interleaved(&[&ours, &nginx.endpoint], 32, 3).await, |load| load.per_second);
    let (ratio, asked) = (rates[0].over(&rates[1]), requests().split_off(before));

    heading(
        "The Fission engine as a proxy, 32 connections",
        &["server", "requests/s", "× nginx", "Kubernetes requests", "target: 0.6 ×, none"],
    );
    row(&[&"ours", &rates[0], &ratio, &asked.len(), &verdict(ratio.median() >= 0.6 && asked.is_empty())]);
    row(&[&"nginx", &rates[1], &"", &"", &""]);
    asked.iter().for_each(|request| println!("Kubernetes was asked: {request}"));
    peers::print_dropped_history(&server).await;
    nginx.stop().await;
}

/// Answers a GET with the greeting, and a POST with the same as an agent would. Returns its address.
fn bare_handler() -> String {
    let headers: Headers = serde_json::from_value(json!([["content-type", "text/plain"]])).unwrap();
    let head = Head { status: 200, headers, size: Some(GREETING.len() as u64), is_ready: true };
    let mut answer = BytesMut::new();
    [Record::Head(head), Record::Data(GREETING.into()), Record::End]
        .iter()
        .for_each(|record| record.encode(&mut answer));
    let answer = answer.freeze();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let app = move || {
        let answer = answer.clone();
        let agent = move || std::future::ready(HttpResponse::Ok().insert_header((AGENT, "pod")).body(answer.clone()));
        App::new().route("/", web::get().to(async || GREETING)).default_service(web::to(agent))
    };
    std::thread::spawn(|| {
        actix_web::rt::System::new()
            .block_on(async { HttpServer::new(app).disable_signals().listen(listener)?.run().await })
    });
    address
}
