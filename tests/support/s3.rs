//! A real S3 server, SeaweedFS, on loopback.

use std::{path::PathBuf, process::Command, time::Duration};

use futures_util::TryStreamExt;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig, aws::AmazonS3Builder};
use tokio::time::timeout;

use super::{Process, eventually, free_port, run, scratch, tool};

const BUCKET: &str = "functions";
const KEY_ID: &str = "console";
const PARTS: [&str; 4] = ["master", "volume", "filer", "s3"];

pub struct S3 {
    folder: PathBuf,
    /// For each of `PARTS`, its HTTP and gRPC ports.
    ports: [[u16; 2]; PARTS.len()],
    tls_port: Option<u16>,
    process: Option<Process>,
}

impl S3 {
    pub const SECRET: &str = "nor-is-this-for-the-log";

    /// Not started.
    pub fn new() -> Self {
        Self { folder: scratch("s3"), ports: PARTS.map(|_| [free_port(), free_port()]), tls_port: None, process: None }
    }

    /// Has it offer TLS from its next start, and `settings` name that port. Returns the certificate's authority.
    pub fn with_tls(&mut self) -> PathBuf {
        let script = "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes' \
            && $new -subj /CN=authority -keyout ca.key -out ca.crt \
            && $new -subj /CN=s3 -keyout s3.key -out s3.crt -CA ca.crt -CAkey ca.key \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        run(Command::new("sh").args(["-c", script]).current_dir(&self.folder));
        self.tls_port = Some(free_port());
        self.folder.join("ca.crt")
    }

    /// The server's environment variables.
    pub fn settings(&self) -> [(&'static str, String); 4] {
        [
            ("CONSOLE_OBJECT_STORE_URL", format!("s3://{BUCKET}/console")),
            ("CONSOLE_S3_ENDPOINT", self.tls_port.map_or(self.url(3), |port| format!("https://127.0.0.1:{port}"))),
            ("CONSOLE_S3_ACCESS_KEY_ID", KEY_ID.into()),
            ("CONSOLE_S3_SECRET_ACCESS_KEY", Self::SECRET.into()),
        ]
    }

    /// Returns once it takes files. SeaweedFS lets one in, then no more until it has been up for 15 seconds.
    pub async fn start(&mut self) {
        self.resume().await;
        let store = self.store();
        let put = async || timeout(Duration::from_secs(1), store.put(&"ready".into(), "x".into())).await.ok()?.ok();
        for _ in 0..2 {
            eventually("the S3 server takes a file", &put).await;
        }
    }

    /// Returns once it lists and deletes.
    pub async fn resume(&mut self) {
        let flags = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.electionTimeout=1s \
                     -master.volumeSizeLimitMB=64 -volume.max=30 -volume.minFreeSpace=0 -filer.localSocket=filer.sock \
                     -s3 -s3.localSocket=s3.sock -s3.port.iceberg=0";
        let mut weed = Command::new(tool("weed").unwrap());
        weed.args(flags.split_whitespace()).current_dir(&self.folder);
        for (part, [http, grpc]) in PARTS.iter().zip(&self.ports) {
            weed.args([format!("-{part}.port={http}"), format!("-{part}.port.grpc={grpc}")]);
        }
        if let Some(port) = self.tls_port {
            weed.args(["-s3.key.file=s3.key", "-s3.cert.file=s3.crt", &format!("-s3.port.https={port}")]);
        }
        let mut process =
            Process::spawn(weed.env("AWS_ACCESS_KEY_ID", KEY_ID).env("AWS_SECRET_ACCESS_KEY", Self::SECRET));

        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let (http, store) = (reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap(), self.store());
        eventually("the S3 server has the bucket", async || {
            assert!(process.exited().is_none(), "{}", process.stderr());
            // To SeaweedFS, a bucket is a folder of its filer.
            http.post(format!("{}/buckets/{BUCKET}/", self.url(2))).send().await.ok()?;
            store.list_with_delimiter(None).await.ok()
        })
        .await;
        self.process = Some(process);
    }

    /// `kill -9`.
    pub fn stop(&mut self) {
        self.process = None;
        for (part, [_, grpc]) in PARTS.iter().zip(&self.ports) {
            // No flag moves these.
            let _ = std::fs::remove_file(format!("/tmp/seaweedfs-{part}-grpc-{grpc}.sock"));
        }
    }

    /// What the server has stored, without its prefix.
    pub async fn keys(&self) -> Vec<String> {
        let files = self.store().list(Some(&"console".into()));
        files.map_ok(|file| file.location.as_ref()["console/".len()..].to_owned()).try_collect().await.unwrap()
    }

    /// `key` is without the server's prefix.
    pub async fn read(&self, key: &str) -> Vec<u8> {
        self.store().get(&format!("console/{key}").into()).await.unwrap().bytes().await.unwrap().into()
    }

    fn url(&self, part: usize) -> String {
        format!("http://127.0.0.1:{}", self.ports[part][0])
    }

    fn store(&self) -> impl ObjectStore + use<> {
        let store = AmazonS3Builder::new().with_endpoint(self.url(3)).with_allow_http(true).with_bucket_name(BUCKET);
        let store = store.with_access_key_id(KEY_ID).with_secret_access_key(Self::SECRET);
        store.with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() }).build().unwrap()
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        self.stop();
    }
}
