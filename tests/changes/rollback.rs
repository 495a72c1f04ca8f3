//! Where a rollback goes, and the versions that are kept for it.

use super::*;

const BROKEN: &str = "def main(event, context): raise ValueError('broken')";

async fn deploy_all(user: &Client, texts: &[&str]) {
    for text in texts {
        user.put_code("app", &says(text)).await.expect(200);
    }
}

async fn roll_back(user: &Client) -> String {
    user.post("/v1/functions/app/rollback").await.expect(200);
    user.output("app").await
}

#[test]
async fn a_rollback_never_returns_to_what_was_rolled_back_from() {
    let user = shared().await.user();
    user.create("app", Python, &says("good")).await;
    user.post("functions/app/rollback").await.expect_error(409, "no earlier version");
    for bad in ["bad", "worse"] {
        deploy_all(&user, &[bad]).await;
        assert_eq!(roll_back(&user).await, "good");
    }
    // Choosing an earlier version by its number is a rollback too.
    deploy_all(&user, &["bad", "worse"]).await;
    user.post("functions/app/versions/1/activate").await.expect(200);
    deploy_all(&user, &["worst"]).await;
    assert_eq!(roll_back(&user).await, "good");
    user.post("functions/app/rollback").await.expect_error(409, "no earlier version");
}

#[test]
async fn a_rollback_skips_the_same_code_and_what_never_served() {
    let user = shared().await.user();
    user.create("app", Python, &says("first")).await;
    deploy_all(&user, &["bad", "second"]).await;
    let staged = form(&[], "code", zip(&[("main.py", says("staged"))]));
    user.post("/v1/functions/app/versions").form(staged).await.expect(201);
    deploy_all(&user, &["bad", "bad"]).await;
    assert_eq!([roll_back(&user).await, roll_back(&user).await], ["second", "first"]);
}

#[test]
async fn activating_a_version_that_never_served_is_a_deploy_whatever_its_number() {
    let user = shared().await.user();
    user.create("app", Python, &says("first")).await;
    let staged = form(&[], "code", zip(&[("main.py", says("staged"))]));
    user.post("/v1/functions/app/versions").form(staged).await.expect(201);
    deploy_all(&user, &["hotfix"]).await;
    let activated = async || (user.post("functions/app/versions/2/activate").await.status == 200).then_some(());
    eventually("version 2 is built and active", activated).await;
    assert_eq!(roll_back(&user).await, "hotfix");
}

#[test]
async fn the_last_good_version_outlives_deploys_of_broken_or_the_same_code() {
    let user = shared().await.user();
    user.create("app", Python, &says("good")).await;
    assert_eq!(user.output("app").await, "good");
    for number in 0..11 {
        user.put_code("app", &format!("{BROKEN} # {number}")).await.expect(200);
    }
    assert_eq!(user.invoke("app", json!({})).await["status"], 500);
    deploy_all(&user, &["same"]).await;
    assert_eq!(user.output("app").await, "same");
    deploy_all(&user, &["same"; 11]).await;

    let kept = column(&user, "functions/app/versions", "version").await;
    // Beyond the newest ten: the one that a rollback returns to, the last that answered, and the last other that did.
    assert_eq!(kept[10..], ["13", "12", "1"]);
    user.post("functions/app/versions/1/activate").await.expect(200);
    assert_eq!(user.output("app").await, "good");
}

#[test]
async fn the_last_good_version_is_not_evicted_at_the_byte_quota() {
    needs!(OwnServer);
    let server = Server::builder().env("QUOTA_STORED_BYTES", "75Ki").start().await;
    let user = server.user();
    deploy(&user, "app", &named(Python, "handle", "none")).await;
    let send = async |code: &str| {
        upload(&user, "app", &[("handler.py", code), ("data.txt", &hex::encode(random_bytes(17_000)))]).await;
        settled(&user, "app").await;
    };
    send(&named(Python, "handle", "good")).await;
    assert_eq!(user.output("app").await, "good");
    for _ in 0..4 {
        send("def handle(event): raise ValueError('broken')").await;
    }
    assert_eq!(column(&user, "functions/app/versions", "version").await, ["6", "5", "2"]);
}
