//! Every form of handler that `docs/handlers.md` promises, in each language.

mod go;
mod lambda_results;
mod nodejs;
mod php;
mod python;
mod ruby;
mod shared_rules;
mod vendors;

use crate::support::*;

/// A function of a tenant of its own, on a route that takes every method and has a parameter.
struct Function {
    user: Client,
}

impl Function {
    const ROUTE: &str = "/items/{id}";

    async fn new(language: Language, code: &str) -> Self {
        Self::with(language, code, json!({})).await
    }

    async fn with(language: Language, code: &str, mut fields: Value) -> Self {
        let user = shared().await.user();
        (fields["route"], fields["methods"]) = (Self::ROUTE.into(), json!(["GET", "POST", "PATCH"]));
        user.create_with("subject", language, code, fields).await;
        Self { user }
    }

    async fn from_files(language: Language, entrypoint: &str, files: &[(&str, &str)]) -> Self {
        let user = shared().await.user();
        let fields = [("entrypoint", entrypoint), ("route", Self::ROUTE), ("methods", "GET,POST,PATCH")];
        user.upload("subject", language, &zip(files), &fields).await.expect(201);
        Self { user }
    }

    /// A request to `/items/<id>`, where `id` may have a query after it.
    fn request(&self, method: &str, id: &str) -> Request {
        self.user.request(method, &format!("/fn/{}/items/{id}", self.user.prefix()))
    }

    fn get(&self, id: &str) -> Request {
        self.request("GET", id)
    }

    fn post(&self, id: &str) -> Request {
        self.request("POST", id)
    }

    /// The body of a call that must answer 200.
    async fn text(&self, id: &str) -> String {
        self.get(id).await.expect(200).text()
    }

    /// Checks that an `invoke` fails, and that its owner is told each of `facts`.
    async fn assert_fails(&self, facts: &[&str]) {
        let answer = self.user.invoke("subject", json!({})).await;
        assert_eq!(answer["status"], 500, "{answer:#}");
        let told = answer["response_raw"].as_str().unwrap();
        for fact in facts {
            assert!(told.contains(fact), "{fact:?} is not in {told}");
        }
    }

    /// What the call that gave `reply` printed.
    async fn log_of(&self, reply: &Reply) -> String {
        self.user.log_of("subject", reply).await
    }
}

#[track_caller]
fn assert_reply(reply: Reply, status: u16, media_type: &str, body: &str) {
    let reply = reply.expect(status);
    assert_eq!(reply.header("content-type").unwrap_or("").split(';').next(), Some(media_type), "{reply:?}");
    assert_eq!(reply.text().trim_end(), body, "{reply:?}");
}

fn cookies(reply: &Reply) -> Vec<&str> {
    reply.headers.get_all("set-cookie").iter().map(|value| value.to_str().unwrap()).collect()
}
