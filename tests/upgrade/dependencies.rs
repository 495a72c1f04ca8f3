//! What format 1 installed is packed again as a layer. `make-dependencies-data` made the archive.
//!
//! Its functions ask for the newest `greeting`, which was 1.0.0 then.

use super::*;
use crate::dependencies::index::Index;

#[test]
async fn installed_packages_are_kept_and_not_installed_again() {
    needs!(OwnServer, LocalEngine, Node);
    let (folder, index) = (unpack("format-1-dependencies"), Index::start());
    let mirrors = [("PIP_INDEX_URL", "pip"), ("NPM_CONFIG_REGISTRY", "npm")];
    let mirrors = mirrors.map(|(variable, path)| (variable, format!("{}/{path}/", index.url)));
    let builder = Server::builder().data_dir(folder.join("data")).env("no_proxy", "127.0.0.1");
    let server = builder.envs(mirrors.to_vec()).start().await;
    let user = server.login("dev-user-1");
    for name in ["python", "nodejs"] {
        assert_eq!(user.output(name).await, "two hello 1.0.0");
    }
    let answers = fs::read_to_string(folder.join("answers")).unwrap();
    assert_eq!(differences(&user, &answers).await, Vec::<String>::new());
    for name in ["python", "nodejs"] {
        user.post(&format!("functions/{name}/rollback")).await.expect(200);
        assert_eq!(user.output(name).await, "one hello 1.0.0");
    }
    assert_eq!(index.downloads(), 0);

    let kept = |kind: &str| files_under(&folder.join("data/objects").join(kind)).len();
    let is_shared = async || (["layers", "builds", "installs"].map(kept) == [2, 0, 0]).then_some(());
    eventually("each function's versions share one layer, and the old copies are gone", is_shared).await;
}
