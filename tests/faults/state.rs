//! `kill -9` while many callers write state.

use std::cell::Cell;

use futures_util::future::join_all;

use super::kills::moments;
use crate::support::*;

const CALLERS: usize = 8;

/// Counts up: in a value of its own, and by adding to a counter that all share.
#[derive(Clone, Default)]
struct Caller {
    puts: u64,
    adds: u64,
    /// Each may or may not have been made.
    unanswered_adds: u64,
}

impl Caller {
    /// `None` once the server is gone.
    async fn step(&mut self, user: &Client, number: usize) -> Option<()> {
        let put = user.put(&format!("/v1/kv/own/{number}")).body((self.puts + 1).to_string());
        put.try_send().await.ok()?.expect(204);
        self.puts += 1;
        self.unanswered_adds += 1;
        user.post("/v1/kv/shared").json(json!({"add": 1})).try_send().await.ok()?.expect(200);
        (self.adds, self.unanswered_adds) = (self.adds + 1, self.unanswered_adds - 1);
        Some(())
    }
}

async fn nothing_acknowledged_is_lost(builder: Builder) {
    let mut server = builder.start().await;
    let (user, mut callers, moments) = (server.user(), vec![Caller::default(); CALLERS], moments(300));
    for moment in &moments {
        for (number, caller) in callers.iter_mut().enumerate() {
            caller.step(&user, number).await.unwrap();
        }
        let is_killed = Cell::new(false);
        let traffic = join_all(callers.iter_mut().enumerate().map(async |(number, caller)| {
            while caller.step(&user, number).await.is_some() {}
            assert!(is_killed.get(), "a request failed before the kill");
        }));
        tokio::join!(traffic, async {
            tokio::time::sleep(*moment).await;
            server.kill();
            is_killed.set(true);
        });
        server.restart().await;

        for (index, caller) in callers.iter().enumerate() {
            let stored = number(&user.read(&format!("/v1/kv/own/{index}")).await);
            assert!((caller.puts..=caller.puts + 1).contains(&stored), "{stored} after {} puts", caller.puts);
        }
        let least: u64 = callers.iter().map(|caller| caller.adds).sum();
        let most = least + callers.iter().map(|caller| caller.unanswered_adds).sum::<u64>();
        let sum = number(&user.read("/v1/kv/shared").await);
        assert!((least..=most).contains(&sum), "the sum is {sum}, not {least} to {most}");
    }
    for entry in user.read("/v1/kv").await.as_array().unwrap() {
        user.delete(&format!("/v1/kv/{}", entry["key"].as_str().unwrap())).await.expect(204);
    }
    assert_eq!(user.read("/v1/quota").await["stored_bytes"]["used"], 0);
    let acknowledged: u64 = callers.iter().map(|caller| caller.puts + caller.adds).sum();
    println!("{} kills: {acknowledged} writes of state acknowledged", moments.len());
}

#[test]
async fn no_acknowledged_write_or_add_is_lost_on_sqlite() {
    needs!(OwnServer, LocalEngine);
    nothing_acknowledged_is_lost(Server::builder()).await;
}

#[test]
async fn no_acknowledged_write_or_add_is_lost_on_postgresql() {
    needs!(OwnServer, LocalEngine, Tool("postgres"));
    let mut postgres = Postgres::new().await;
    postgres.start().await;
    nothing_acknowledged_is_lost(Server::builder().envs(postgres.settings())).await;
}
