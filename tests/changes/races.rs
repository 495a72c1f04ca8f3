//! The pairs of changes that are most likely to race.

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use reqwest::multipart::{Form, Part};

use super::*;

#[test]
async fn an_entrypoint_change_and_a_deploy_both_take_effect() {
    let user = shared().await.user();
    create_with_two_entrypoints(&user, "app").await;
    for (code, entrypoint) in (1..=6).zip(['b', 'a'].into_iter().cycle()) {
        let (deployed, moved) = tokio::join!(
            user.put_code("app", &two_entrypoints(code)).into_future(),
            user.patch("functions/app").json(json!({"entrypoint": format!("main.{entrypoint}")})).into_future(),
        );
        deployed.expect(200);
        moved.expect(200);
        assert_eq!(user.output("app").await, format!("{code} {entrypoint} 0 0 0"));
    }
}

#[test]
async fn an_upload_takes_the_entrypoint_that_was_set_while_its_body_arrived() {
    let user = shared().await.user();
    create_with_two_entrypoints(&user, "app").await;
    let mut start = Bytes::from(zip(&[("main.py", two_entrypoints(1))]));
    let rest = start.split_off(start.len() / 2);
    let mover = user.clone();
    let after_the_change = stream::once(async move {
        // Time for the server to begin on the first half.
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        mover.patch("functions/app").json(json!({"entrypoint": "main.b"})).await.expect(200);
        rest
    });
    let body = stream::iter([start]).chain(after_the_change).map(Ok::<_, std::io::Error>);
    let form = Form::new().part("code", Part::stream(reqwest::Body::wrap_stream(body)).file_name("code.zip"));
    user.post("/v1/functions/app/upload").form(form).await.expect(200);
    assert_has(&settled(&user, "app").await, json!({"status": "active", "entrypoint": "main.b"}));
    assert_eq!(user.output("app").await, "1 b 0 0 0");
}

#[test]
async fn the_oldest_version_keeps_its_record_when_it_is_activated_beside_a_deploy() {
    needs!(OwnServer);
    let server = Server::builder().flag("--versions-kept", "3").start().await;
    let user = server.user();
    user.create("app", Python, &says("0")).await;
    for round in 1..=12 {
        let kept = column(&user, "functions/app/versions", "version").await;
        let oldest = format!("functions/app/versions/{}/activate", number(kept.last().unwrap()));
        let activate = async {
            tokio::time::sleep(std::time::Duration::from_millis(round * 3)).await;
            user.post(&oldest).await
        };
        let (deployed, activated) =
            tokio::join!(user.put_code("app", &says(&round.to_string())).into_future(), activate);
        deployed.expect(200);
        assert!([200, 404].contains(&activated.status), "{activated:?}");
        let function = user.read("functions/app").await;
        let source = format!("functions/app/source?version={}", number(&function["version"]));
        assert_eq!(column(&user, &source, "content").await, [function["code"].clone()]);
    }
}

#[test]
async fn a_read_beside_a_change_shows_the_variables() {
    let user = shared().await.user();
    user.create_with("app", Python, &says("0"), json!({"env_vars": {"KEY": "kept"}})).await;
    let deploys = async {
        for code in 1..=10 {
            user.put_code("app", &says(&code.to_string())).await.expect(200);
        }
    };
    let reads = async |path| loop {
        assert_eq!(user.read(path).await["env_vars"], json!({"KEY": "kept"}));
    };
    tokio::select! {
        () = deploys => {}
        _ = reads("functions/app") => {}
        _ = reads("/v1/functions/app") => {}
    }
}
