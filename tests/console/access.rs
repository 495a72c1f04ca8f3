//! Every endpoint of a function (`/fn`, `/invoke`, `/funcs`) against every credential, in each state of `public`,
//! its route and its triggers.

use super::handlers::*;
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Enabled,
    Disabled,
    Absent,
}

use State::*;

/// A function `hello`, whose route takes GET alone and whose `http` trigger is `hook`.
struct Subject {
    owner: Client,
    invoke_path: String,
}

impl Subject {
    async fn new(public: bool, route: State, trigger: State) -> Self {
        let owner = shared().await.user();
        if route == Absent {
            let fields = json!({"name": "hello", "runtime": "python", "entrypoint": "main.main", "public": public});
            owner.post("/v1/functions").json(fields).await.expect(201);
            owner.put_code("hello", &says("hello")).await.expect(200);
        } else {
            owner.create_with("hello", Python, &says("hello"), json!({"public": public})).await;
        }
        let invoke_path = format!("/invoke/{}", owner.read("functions/hello").await["id"].as_str().unwrap());
        let subject = Self { owner, invoke_path };
        if route == Disabled {
            subject.enable("hello-route", false).await;
        }
        if trigger != Absent {
            subject.add_trigger("hook", trigger == Enabled).await;
        }
        subject
    }

    async fn add_trigger(&self, name: &str, enabled: bool) {
        let fields = json!({"name": name, "type": "http", "enabled": enabled});
        self.owner.post("/v1/functions/hello/triggers").json(fields).await.expect(201);
    }

    async fn enable(&self, trigger: &str, enabled: bool) {
        self.owner.patch(&format!("/v1/triggers/{trigger}")).json(json!({"enabled": enabled})).await.expect(200);
    }

    async fn patch(&self, fields: Value) -> Reply {
        self.owner.patch("functions/hello").json(fields).await
    }

    /// The statuses of GET and DELETE on `/fn`, then on `/invoke`.
    async fn statuses(&self, caller: &Client) -> [u16; 4] {
        let mut statuses = Vec::new();
        for path in [&self.owner.fn_path("hello"), &self.invoke_path] {
            for method in ["GET", "DELETE"] {
                let reply = caller.request(method, path).await;
                assert!(reply.status != 200 || reply.text() == "hello", "{reply:?}");
                assert!(reply.status != 405 || reply.header("allow").unwrap().contains("GET"), "{reply:?}");
                statuses.push(reply.status);
            }
        }
        statuses.try_into().unwrap()
    }

    /// What a caller without a token gets, having checked that every place that shows `public` agrees with it.
    async fn anonymous_statuses(&self) -> [u16; 4] {
        let (owner, statuses) = (&self.owner, self.statuses(&shared().await.anonymous()).await);
        let public = statuses.contains(&200);
        let listed = owner.read("/v1/functions").await[0].clone();
        for model in [owner.read("functions/hello").await, owner.read("/v1/functions/hello").await, listed] {
            assert_eq!(model["public"], public, "{statuses:?} from {model:#}");
        }
        let page = owner.get(&format!("/funcs/{}", owner.sless())).await.expect(200).text();
        assert_eq!([page.contains(" public "), page.contains(" token ")], [public, !public], "{page}");
        statuses
    }
}

const CLOSED: [u16; 4] = [401, 401, 404, 404];
const ROUTE_OPEN: [u16; 4] = [200, 405, 200, 405];
const INVOKE_OPEN: [u16; 4] = [401, 401, 200, 200];

async fn check_every_credential(public: bool, route: State, trigger: State) {
    let (server, subject) = (shared().await, Subject::new(public, route, trigger).await);
    let (owner, state) = (&subject.owner, format!("public: {public}, route: {route:?}, trigger: {trigger:?}"));
    let invoke = match (public, route, trigger) {
        (_, _, Enabled) | (true, Absent, _) => [200, 200],
        (true, Enabled, _) => [200, 405],
        _ => [404, 404],
    };
    let expected = |may_call: bool, refusal: u16| {
        let direct = if route == Enabled && may_call { [200, 405] } else { [refusal; 2] };
        [direct[0], direct[1], invoke[0], invoke[1]]
    };
    assert_eq!(subject.anonymous_statuses().await, expected(public, 401), "no token; {state}");
    assert_eq!(subject.statuses(owner).await, expected(true, 404), "the owner; {state}");

    let overview = format!("/funcs/{}", owner.sless());
    let strangers =
        [(server.anonymous(), 401, 401), (server.login("aaaa.bbbb.cccc"), 401, 401), (server.user(), 404, 403)];
    for (stranger, on_route, on_overview) in strangers {
        assert_eq!(subject.statuses(&stranger).await, expected(public, on_route), "{state}");
        stranger.get(&overview).await.expect(on_overview);
        stranger.get(&format!("{overview}/source/hello")).await.expect(on_overview);
        for name in ["hook", "hello-route"] {
            stranger
                .patch(&format!("{overview}/triggers/{name}"))
                .json(json!({"enabled": true}))
                .await
                .expect(on_overview);
        }
    }
    owner.get(&format!("{overview}/source/hello")).await.expect(200);

    // What was read may be sent back, whole or `public` alone, and opens nothing.
    for (method, path) in [("PATCH", "functions/hello"), ("PUT", "/v1/functions/hello")] {
        let model = owner.read(path).await;
        assert_eq!(model["public_route"], public, "{state}");
        let fields = json!({"public": model["public"], "public_route": model["public_route"]});
        assert_has(&owner.request(method, path).json(model).await.expect(200).json(), fields);
    }
    subject.patch(json!({"public": invoke[0] == 200})).await.expect(200);
    assert_eq!(subject.anonymous_statuses().await, expected(public, 401), "sent back; {state}");

    assert_has(
        &subject.patch(json!({"public": false})).await.expect(200).json(),
        json!({"public": false, "public_route": false}),
    );
    assert_eq!(subject.anonymous_statuses().await, CLOSED, "turned off; {state}");
    owner.delete("functions/hello").await.expect(200);
}

#[test]
async fn every_endpoint_of_a_private_function_against_every_credential() {
    for route in [Enabled, Disabled, Absent] {
        for trigger in [Enabled, Disabled, Absent] {
            check_every_credential(false, route, trigger).await;
        }
    }
}

#[test]
async fn every_endpoint_of_a_public_function_against_every_credential() {
    for route in [Enabled, Disabled, Absent] {
        for trigger in [Enabled, Disabled, Absent] {
            check_every_credential(true, route, trigger).await;
        }
    }
}

#[test]
async fn turning_public_off_disables_every_http_trigger_and_nothing_else() {
    let subject = Subject::new(true, Enabled, Enabled).await;
    let owner = &subject.owner;
    subject.add_trigger("second", true).await;
    owner.post("timetriggers").json(trigger(json!({}))).await.expect(201);
    owner.create("other", Python, &says("other")).await;
    owner.post("/v1/functions/other/triggers").json(json!({"name": "others", "type": "http"})).await.expect(201);

    subject.patch(json!({"public": false, "route": "/a/../b"})).await.expect(400);
    assert_eq!(subject.statuses(&shared().await.anonymous()).await, [200, 405, 200, 200]);
    let model = merged(owner.read("/v1/functions/hello").await, json!({"public": false}));
    owner.put("/v1/functions/hello").json(model).await.expect(200);
    assert_eq!(subject.statuses(&shared().await.anonymous()).await, CLOSED);
    for (name, enabled) in
        [("hook", false), ("second", false), ("hello-route", true), ("nightly", true), ("others", true)]
    {
        assert_eq!(owner.read(&format!("/v1/triggers/{name}")).await["enabled"], enabled, "{name}");
    }
    subject.patch(json!({"public": true})).await.expect(200);
    assert_eq!(subject.statuses(&shared().await.anonymous()).await, ROUTE_OPEN);
}

#[test]
async fn public_route_changes_the_route_alone() {
    let subject = Subject::new(false, Enabled, Enabled).await;
    for (public_route, expected) in [(true, [200, 405, 200, 200]), (false, INVOKE_OPEN)] {
        let fields = json!({"public": true, "public_route": public_route});
        assert_has(&subject.patch(json!({"public_route": public_route})).await.expect(200).json(), fields);
        assert_eq!(subject.anonymous_statuses().await, expected);
    }
}

#[test]
async fn a_model_sent_back_with_public_edited_takes_effect_and_a_repeat_does_not_undo_it() {
    let subject = Subject::new(false, Enabled, Absent).await;
    for (public, expected) in [(true, ROUTE_OPEN), (false, CLOSED)] {
        let fields = json!({"public": public, "public_route": !public});
        subject.patch(fields.clone()).await.expect(200);
        subject.patch(fields).await.expect_error(400, "public_route");
        assert_eq!(subject.anonymous_statuses().await, expected);
    }
}

#[test]
async fn invoke_follows_a_public_route_and_closes_when_that_is_deleted() {
    let subject = Subject::new(true, Disabled, Absent).await;
    subject.enable("hello-route", true).await;
    assert_eq!(subject.anonymous_statuses().await, ROUTE_OPEN);
    subject.patch(json!({"methods": ["GET", "DELETE"]})).await.expect(200);
    assert_eq!(subject.anonymous_statuses().await, [200; 4]);

    subject.add_trigger("hook", true).await;
    subject.owner.delete("/v1/triggers/hook").await.expect(204);
    assert_eq!(subject.anonymous_statuses().await, [200; 4]);
    subject.owner.delete("/v1/triggers/hello-route").await.expect(204);
    assert_eq!(subject.anonymous_statuses().await, CLOSED);
    assert_has(&subject.owner.read("functions/hello").await, json!({"route": "", "public_route": false}));
}

#[test]
async fn an_answer_from_before_a_trigger_was_disabled_opens_no_route() {
    let server = shared().await;
    let user = server.user();
    user.create("app", Python, &says("private")).await;
    user.post("/v1/triggers").json(json!({"name": "hook", "type": "http", "function": "app"})).await.expect(201);
    let mut read = user.read("functions/app").await;
    user.patch("/v1/triggers/hook").json(json!({"enabled": false})).await.expect(200);
    user.patch("functions/app").json(read.clone()).await.expect_error(400, "disagree");
    server.anonymous().get(&user.fn_path("app")).await.expect(401);

    (read["name"], read["route"]) = (json!("copy"), json!("/copy"));
    user.post("functions").json(read).await.expect_error(400, "disagree");
    user.patch("/v1/triggers/app-route").json(json!({"enabled": false})).await.expect(200);
    user.patch("functions/app").json(json!({"public": true})).await.expect_error(400, "route is disabled");
}
