//! Versions as container images, read, built and run by other tools.

mod archives;
mod cluster;
mod contexts;
mod packaging;

use std::collections::BTreeMap;
use std::io::Read;

use crate::support::images::{Registry, Unpacked, registry};
use crate::support::*;
use crate::v1::{settled, upload};

/// A server that pushes images of Python functions, with what it needs for that on this run's engine.
struct Pushing {
    server: Server,
    registry: &'static Registry,
    s3: Option<&'static S3>,
}

impl Pushing {
    async fn start(builder: Builder) -> Self {
        needs!(OwnServer);
        let registry = registry().await;
        registry.add_runtime(Python).await;
        let (mut builder, mut s3) = (builder.envs(registry.for_pushes()), None);
        if on_fission() {
            needs!(Tool("weed"));
            static STORE: tokio::sync::OnceCell<S3> = tokio::sync::OnceCell::const_new();
            let start = async || {
                let mut s3 = S3::new();
                s3.start().await;
                s3
            };
            let store = *s3.insert(STORE.get_or_init(start).await);
            builder = builder.envs(store.settings()).flag("--kaniko-namespace", kubernetes::BUILDS);
            builder = builder.flag("--image-versions", format!("python={}", python().1));
        }
        Self { server: builder.start().await, registry, s3 }
    }

    /// A tenant whose function `app` has the packaging `image`, and no code.
    async fn user(&self) -> Client {
        let (user, fields) = (self.server.user(), json!({"name": "app", "runtime": "python", "packaging": "image"}));
        user.post("/v1/functions").json(fields).await.expect(201);
        user
    }

    async fn stored(&self, key: &Value) -> Vec<u8> {
        match self.s3 {
            Some(s3) => s3.read(key.as_str().unwrap()).await,
            None => stored(&self.server, key),
        }
    }
}

fn stored(server: &Server, key: &Value) -> Vec<u8> {
    std::fs::read(server.data_dir().join("objects").join(key.as_str().unwrap())).unwrap()
}

/// Uploads a handler that answers with `text`, and gives its version once that is active or has failed.
async fn upload_saying(user: &Client, text: &str) -> Value {
    let queued = upload(user, "app", &[("handler.py", &format!("def handle(event): return '{text}'"))]).await;
    outcome(user, &queued).await
}

async fn outcome(user: &Client, queued: &Value) -> Value {
    settled(user, "app").await;
    user.read(&format!("/v1/functions/app/versions/{}", queued["version"].as_str().unwrap())).await
}

#[track_caller]
fn assert_failed(version: &Value, cause: &str) {
    let last_line = version["build_log"].as_str().unwrap().lines().last().unwrap_or_default();
    assert!(version["status"] == "failed" && last_line.contains(cause), "{cause:?} is not the cause in {version:#}");
}

/// The files of a tar.gz, as text.
pub fn files_in(context: &[u8]) -> BTreeMap<String, String> {
    let (mut tar, mut files) = (tar::Archive::new(flate2::read::GzDecoder::new(context)), BTreeMap::new());
    for mut entry in tar.entries().unwrap().map(Result::unwrap).filter(|entry| entry.header().entry_type().is_file()) {
        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes).unwrap();
        files.insert(entry.path().unwrap().display().to_string(), String::from_utf8_lossy(&bytes).into());
    }
    files
}
