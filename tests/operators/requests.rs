//! One id for each request.

use crate::support::*;

fn id_of(reply: &Reply) -> &str {
    reply.header("x-request-id").unwrap_or_else(|| panic!("no id in {reply:?}"))
}

#[test]
async fn every_answer_has_an_id_of_its_own() {
    let server = shared().await;
    let (user, nobody) = (server.user(), server.anonymous());
    let mut ids = std::collections::HashSet::new();
    for request in [
        nobody.get("/health"),
        nobody.get("functions"),
        nobody.get("/no/such/path"),
        user.get("functions"),
        user.post("functions").body("{"),
        user.call("absent"),
    ] {
        assert!(ids.insert(id_of(&request.header("X-Request-Id", "the-callers").await).to_owned()));
    }
}

#[test]
async fn a_call_has_one_id_in_its_answer_its_handler_its_history_and_the_log() {
    needs!(OwnServer);
    let server = shared().await;
    let user = server.user();
    let code = "def main(event, context):
    return ''.join(value for name, value in context.request.headers.items() if 'request' in name.lower()), 503";
    user.create("f", Python, code).await;
    let reply = user.call("f").header("X-Request-Id", "the-callers").header("X_Request_Id", "odd").await.expect(503);
    let id = id_of(&reply);
    assert_eq!(reply.text(), id);
    assert_eq!(user.read(&format!("functions/f/invocations/{id}")).await["status"], 503);
    let is_its_line = |line: &str| [id, &user.namespace(), "a call failed"].iter().all(|part| line.contains(part));
    eventually("the log names it", async || server.log().lines().any(is_its_line).then_some(())).await;

    let invoked = user.post("functions/f/invoke").json(json!({})).await.expect(200);
    assert_has(&invoked.json(), json!({"id": id_of(&invoked), "response_raw": id_of(&invoked)}));
}
