//! The Fission engine as a proxy, beside nginx: both in front of a bare handler that stands in for the router.

use std::{net::TcpListener, time::Duration};

use actix_web::{App, HttpResponse, HttpServer, web};
use bytes::Bytes;
use fission_console::internals::frame;

use crate::figures::{heading, row, verdict};
use crate::peers::{self, GREETING, Peer};
use crate::support::{Python, fission, json, says_in};
use crate::timing::{column, interleaved};

pub async fn run() {
    let cluster = fission::cluster().await;
    let router = bare_handler();
    // The handler has no pods to run out of, so none of the 32 connections should have to queue.
    let builder = cluster.server().flag("--function-concurrency", "32").flag("--quota-pods", "32");
    let mut server = builder.start().await;
    let user = server.user();
    user.create("hello", Python, &says_in(Python, GREETING)).await;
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

/// Answers a GET with the greeting, and a POST with the same in a frame. Returns its address.
fn bare_handler() -> String {
    let mut answer = Vec::new();
    frame::put_head(&mut answer, &json!({"status": 200, "headers": [["content-type", "text/plain"]]}), GREETING.len());
    let answer = Bytes::from([&answer, GREETING.as_bytes()].concat());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let app = move || {
        let answer = answer.clone();
        let framed = move |_: Bytes| {
            std::future::ready(HttpResponse::Ok().content_type(frame::CONTENT_TYPE).body(answer.clone()))
        };
        App::new().route("/", web::get().to(async || GREETING)).default_service(web::to(framed))
    };
    std::thread::spawn(|| {
        actix_web::rt::System::new()
            .block_on(async { HttpServer::new(app).disable_signals().listen(listener)?.run().await })
    });
    address
}
