//! What probes, metrics, the log and the data folder expose, and what they never do.

use std::{fs, path::Path, path::PathBuf};

use crate::support::*;

fn files_holding(folder: &Path, text: &str) -> Vec<PathBuf> {
    let pattern = regex::bytes::Regex::new(&regex::escape(text)).unwrap();
    let holds = |path: &PathBuf| path.is_file() && fs::read(path).is_ok_and(|bytes| pattern.is_match(&bytes));
    files_under(folder).into_iter().filter(holds).collect()
}

#[test]
async fn probes_answer_without_a_token() {
    let nobody = shared().await.anonymous();
    nobody.get("/health").await.expect(200);
    assert!(nobody.request("HEAD", "/health").await.expect(200).bytes.is_empty());
    nobody.get("/ready").await.expect(200);
    let status = nobody.read("/status").await;
    let checks = status["checks"].as_array().unwrap();
    assert!(checks.iter().any(|check| check["name"] == "database" && check["ok"] == true), "{status}");
    assert_eq!(status["ok"], checks.iter().all(|check| check["ok"] == true));
}

#[test]
async fn metrics_count_requests_and_name_no_tenant() {
    needs!(OwnServer);
    let (user, name) = (shared().await.user(), unique("fn"));
    user.create(&name, Python, &says("hello")).await;
    user.output(&name).await;
    user.call(&name).await.expect(200);
    user.get(&format!("/{name}")).await.expect(404);
    user.request(&name, "functions").await;
    let metrics = shared().await.anonymous().get("/metrics").await.expect(200).text();
    assert!(metrics.contains("/console/api/functions/{name}/invoke"), "{metrics}");
    for unbounded in [user.token(), &user.prefix(), &name] {
        assert!(!metrics.contains(unbounded), "{unbounded} is in {metrics}");
    }
}

#[test]
async fn no_token_is_logged_or_stored() {
    needs!(OwnServer);
    let mut server = Server::builder().flag("--log", "info,fission_console=trace").start().await;
    let (user, nobody) = (server.user(), server.anonymous());
    let (token, refused) = (user.token(), "eyJhbGciOiJIUzI1NiJ9.cmVmdXNlZA.c2lnbmF0dXJl");
    nobody.post("auth").json(json!({"token": token})).await.expect(200);
    nobody.get(&format!("/funcs?token={token}")).await.expect(302);
    server.login(refused).get("functions").await.expect(401);
    let code = "def main(event, context):\n print(dict(context.request.headers))\n raise ValueError('stored-for-sure')";
    user.create("nosy", Python, code).await;
    user.invoke("nosy", json!({})).await;
    nobody.get(&user.fn_path("nosy")).header("Authorization", &format!("Bearer {token}")).await.expect(500);
    server.terminate();
    server.wait().await;

    assert!(!files_holding(&server.data_dir(), "stored-for-sure").is_empty(), "the search sees what is stored");
    for secret in [token, refused] {
        assert!(!server.log().contains(secret), "{}", server.log());
        assert_eq!(files_holding(&server.data_dir(), secret), [] as [PathBuf; 0]);
    }
}
