//! Deploys and calls every function in `examples/`, as its README says to.

use std::{
    fs,
    path::{Path, PathBuf},
};

use aws_lc_rs::hmac;

use crate::support::*;

fn examples_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("examples")
}

fn names_in(folder: &Path) -> Vec<String> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

async fn deploy(language: Language, name: &str, fields: &[(&str, &str)]) -> Client {
    let folder = examples_folder().join(language.name()).join(name);
    let mut names = names_in(&folder);
    if folder.join("public").is_dir() {
        names.extend(names_in(&folder.join("public")).iter().map(|file| format!("public/{file}")));
    }
    let sources = names.iter().filter(|file| folder.join(file).is_file());
    let files: Vec<_> = sources.map(|file| (file.as_str(), fs::read(folder.join(file)).unwrap())).collect();
    let user = shared().await.user();
    user.upload(name, language, &zip(&files), fields).await.expect(201);
    user
}

#[test]
fn every_example_is_listed_and_tested() {
    for language in Language::ALL {
        for name in names_in(&examples_folder().join(language.name())) {
            assert!(include_str!("../examples/README.md").contains(&format!("({language}/{name})")), "{name}");
            let is_tested = include_str!("examples.rs").contains(&format!("deploy({language:?}, \"{name}\""));
            // Tests reach no registry.
            let needs_registry = examples_folder().join(language.name()).join(&name).join("requirements.txt").exists();
            assert!(is_tested || needs_registry, "{name}");
        }
    }
}

#[test]
async fn the_webhook_takes_only_what_is_signed() {
    let user = deploy(Python, "signed-webhook", &[("methods", "POST"), ("public", "true")]).await;
    user.patch("functions/signed-webhook").json(json!({"env_vars": {"WEBHOOK_SECRET": "s3cret"}})).await.expect(200);
    let body = r#"{ "ref":  "main" }"#;
    let signature = hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"s3cret"), body.as_bytes()));
    let sender = shared().await.anonymous();
    let send = |body| {
        let request = sender.post(&user.fn_path("signed-webhook")).header("X-GitHub-Event", "push");
        request.header("X-Hub-Signature-256", &format!("sha256={signature}")).body(body)
    };
    assert_eq!(send(body).await.expect(202).json(), json!({"received": "push"}));
    send(r#"{"ref":"main"}"#).await.expect(401);
}

#[test]
async fn the_nightly_job_lists_what_is_due() {
    let user = deploy(Python, "nightly-renewals", &[]).await;
    let answer = user.invoke("nightly-renewals", json!({"today": "2030-01-15"})).await;
    assert_eq!(answer["response_raw"], r#"{"due":["The example.com domain expires on 2030-02-01"]}"#);
    assert!(user.output("nightly-renewals").await.starts_with(r#"{"due":["#));
}

#[test]
async fn the_token_stream_sends_an_event_for_each_word() {
    let user = deploy(Python, "token-stream", &[("concurrency", "100")]).await;
    let reply = user.call("token-stream?prompt=hi").await.expect(200);
    assert_eq!(reply.header("content-type"), Some("text/event-stream"));
    let events = ["You", "said:", "hi"].map(|word| format!("data: {{\"token\": \"{word}\"}}\n\n"));
    assert_eq!(reply.text(), events.concat() + "data: [DONE]\n\n");
}

#[test]
async fn short_links_redirect() {
    needs!(Node);
    let user = deploy(Node, "short-links", &[("route", "/go/{name}")]).await;
    assert_eq!(user.call("go/status").await.expect(302).header("location"), Some("https://status.example.com/"));
    user.call("go/nowhere").await.expect(404);
}

#[test]
async fn text_stats_counts_words() {
    needs!(Node);
    let user = deploy(Node, "text-stats", &[("methods", "POST")]).await;
    let reply = user.post(&user.fn_path("text-stats?top=1")).body("Да, да: it's so.").await.expect(200);
    assert_eq!(reply.json(), json!({"words": 4, "minutes": 1, "top": [["да", 2]]}));
}

#[test]
async fn notes_are_kept_at_the_address_that_the_application_gives() {
    needs!(Node);
    let user = deploy(Node, "notes-api", &[("handler_style", "app")]).await;
    let add = |text| user.post(&user.fn_path("notes-api/notes")).json(json!({"text": text}));
    add("").await.expect(422);
    let added = add("milk").await.expect(201);
    let address = added.header("location").unwrap();
    assert_eq!(user.read(address).await["text"], "milk");
    user.delete(address).await.expect(204);
    assert_eq!(user.call("notes-api/notes").await.expect(200).json(), json!([]));
}

#[test]
async fn the_chat_passes_a_message_to_everyone() {
    needs!(Node);
    let user = deploy(Node, "chat", &[("handler_style", "app")]).await;
    assert!(user.call("chat").await.expect(200).text().contains("new WebSocket"));
    let join = async |name| user.websocket(&user.fn_path(&format!("chat?name={name}"))).await.unwrap();
    let (mut ann, mut bob) = (join("Ann").await, join("Bob").await);
    ann.send("hello").await;
    for member in [&mut ann, &mut bob] {
        assert_eq!(member.receive().await.unwrap(), r#"{"name":"Ann","text":"hello"}"#);
    }
}

#[test]
async fn an_identicon_depends_on_the_name_alone() {
    needs!(Go);
    let user = deploy(Go, "identicon", &[]).await;
    let draw = async |name| user.call(&format!("identicon?name={name}")).await.expect(200).bytes;
    let picture = draw("a").await;
    assert!(picture.starts_with(b"\x89PNG") && picture == draw("a").await && picture != draw("b").await);
    user.call("identicon").await.expect(400);
}

#[test]
async fn the_countdown_sends_events() {
    needs!(Go);
    let user = deploy(Go, "countdown", &[("entrypoint", "App"), ("handler_style", "app")]).await;
    assert!(user.call("countdown/").await.expect(200).text().contains("EventSource"));
    assert_eq!(user.call("countdown/events?from=1").await.expect(200).text(), "data: 1\n\ndata: 0\n\n");
    user.call("countdown/events?from=many").await.expect(400);
}

#[test]
async fn the_contact_form_names_bad_fields() {
    needs!(Php);
    let user = deploy(Php, "contact-form", &[("methods", "POST")]).await;
    let send = |email| user.post(&user.fn_path("contact-form")).json(json!({"email": email, "message": "Hello"}));
    assert_eq!(send("a@example.com").await.expect(200).json(), json!({"received": true}));
    assert_eq!(send("a").await.expect(422).json(), json!({"errors": {"email": "must be an email address"}}));
}

#[test]
async fn the_login_form_keeps_its_visitor() {
    needs!(Php);
    let user = deploy(Php, "login", &[]).await;
    user.patch("functions/login").json(json!({"env_vars": {"PASSWORD": "s3cret"}})).await.expect(200);
    let cookie = |reply: &Reply| reply.header("set-cookie").unwrap().split(';').next().unwrap().to_owned();
    let page = user.call("login").await.expect(200);
    let token = page.text().split("value=\"").nth(1).unwrap()[..32].to_owned();
    let send = |path: &str, visitor: &str, fields: &str| {
        let request = user.post(&user.fn_path(path)).header("content-type", "application/x-www-form-urlencoded");
        request.header("cookie", visitor).body(format!("token={token}&{fields}"))
    };
    send("login", &cookie(&page), "name=Ann&password=no").await.expect(403);
    send("login", "another=visitor", "name=Ann&password=s3cret").await.expect(403);
    let visitor = cookie(&send("login", &cookie(&page), "name=Ann&password=s3cret").await.expect(303));
    let is_greeted = async |visitor| user.call("login").header("cookie", visitor).await.text().contains("Hello, Ann");
    let earlier = cookie(&page);
    assert!(is_greeted(&visitor).await && !is_greeted(&earlier).await);
    send("login/logout", &visitor, "").await.expect(303);
    assert!(!is_greeted(&visitor).await);
    user.call("login/style.css").await.expect(200);
}

#[test]
async fn a_badge_shows_its_text_as_text() {
    needs!(Ruby);
    let user = deploy(Ruby, "badge", &[]).await;
    let reply = user.call("badge?label=build&value=%3Cok%3E&color=green").await.expect(200);
    assert_eq!(reply.header("content-type"), Some("image/svg+xml"));
    assert!(reply.text().contains(">&lt;ok&gt;</text>") && reply.text().contains("#2e7d32"), "{reply:?}");
}

#[test]
async fn the_units_application_links_to_itself() {
    needs!(Ruby, Tool("puma"));
    let user = deploy(Ruby, "units", &[]).await;
    let index = user.call("units").await.expect(200).json();
    let reply = user.get(index["example"].as_str().unwrap()).await.expect(200);
    assert_eq!(reply.json(), json!({"mi": 6.214}));
    user.call("units/10/km/mi").header("if-none-match", reply.header("etag").unwrap()).await.expect(304);
    user.call("units/10/km/kg").await.expect(404);
}
