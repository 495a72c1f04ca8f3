//! One tenant's HTTP client. Paths resolve as links do: `functions/x` is under `/console/api/`, `/v1/x` is at the root.

use std::{path::PathBuf, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use parking_lot::RwLock;
use reqwest::{Body, RequestBuilder, multipart::Form, redirect::Policy};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Language, Reply, eventually, form};

pub(super) struct Address {
    pub url: String,
    pub log: Option<PathBuf>,
}

pub fn namespace_of(identity: &str) -> String {
    format!("fission-{}", hex::encode(&Sha256::digest(identity)[..8]))
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    address: Arc<RwLock<Address>>,
    token: Option<String>,
}

impl Client {
    pub(super) fn new(address: Arc<RwLock<Address>>, token: Option<&str>) -> Self {
        // Fails only when another test has installed it already.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        // A connection for each request, so that none races the server's keep-alive timeout.
        let mut http = reqwest::Client::builder().no_proxy().redirect(Policy::none()).pool_max_idle_per_host(0);
        if address.read().url.starts_with("http:") {
            // Reading the system's certificates would be the slowest part of most tests.
            http = http.tls_certs_only([]);
        }
        Self { http: http.timeout(Duration::from_secs(300)).build().unwrap(), address, token: token.map(Into::into) }
    }

    pub fn token(&self) -> &str {
        self.token.as_deref().expect("an anonymous client has no token")
    }

    /// `fission-<16 hex>`, for a demo login.
    pub fn namespace(&self) -> String {
        namespace_of(self.token())
    }

    /// `sless-<16 hex>`, as `/v1` and `/funcs` spell the namespace.
    pub fn sless(&self) -> String {
        self.namespace().replace("fission-", "sless-")
    }

    /// The 12 hex digits that begin its routes.
    pub fn prefix(&self) -> String {
        self.namespace()["fission-".len()..][..12].to_owned()
    }

    /// `/fn/<prefix>/<name>`
    pub fn fn_path(&self, name: &str) -> String {
        format!("/fn/{}/{name}", self.prefix())
    }

    pub fn request(&self, method: &str, path: &str) -> Request {
        let Address { url: base, log } = &*self.address.read();
        let url = match path {
            _ if path.starts_with("http://") || path.starts_with("https://") => path.to_owned(),
            _ if path.starts_with('/') => format!("{base}{path}"),
            _ => format!("{base}/console/api/{path}"),
        };
        let builder = self.http.request(method.parse().unwrap(), url);
        let request = Request { builder, label: format!("{method} {path}"), log: log.clone() };
        match &self.token {
            Some(token) => request.header("X-Auth-Token", token),
            None => request,
        }
    }

    pub fn get(&self, path: &str) -> Request {
        self.request("GET", path)
    }

    pub fn post(&self, path: &str) -> Request {
        self.request("POST", path)
    }

    pub fn put(&self, path: &str) -> Request {
        self.request("PUT", path)
    }

    pub fn patch(&self, path: &str) -> Request {
        self.request("PATCH", path)
    }

    pub fn delete(&self, path: &str) -> Request {
        self.request("DELETE", path)
    }

    /// Creates a function, which must succeed, and gives the answer.
    pub async fn create(&self, name: &str, language: Language, code: &str) -> Value {
        self.create_with(name, language, code, json!({})).await
    }

    /// The same with more fields: `json!({"methods": ["POST"]})`.
    pub async fn create_with(&self, name: &str, language: Language, code: &str, mut fields: Value) -> Value {
        (fields["name"], fields["language"], fields["code"]) = (name.into(), language.name().into(), code.into());
        self.post("functions").json(fields).await.expect(201).json()
    }

    /// The create of a Python function, whose status is not checked.
    pub fn post_code(&self, name: &str, code: &str) -> Request {
        self.post("functions").json(json!({"name": name, "language": "python", "code": code}))
    }

    pub fn put_code(&self, name: &str, code: &str) -> Request {
        self.put(&format!("functions/{name}/code")).json(json!({"code": code}))
    }

    /// Posts a zip as a new function, and does not check the status.
    pub async fn upload(&self, name: &str, language: Language, archive: &[u8], fields: &[(&str, &str)]) -> Reply {
        let fields = [&[("name", name), ("language", language.name())], fields].concat();
        self.post("functions").form(form(&fields, "archive", archive)).await
    }

    /// The answer of `invoke`, which must be 200 whatever the function's own `status` is.
    pub async fn invoke(&self, name: &str, event: Value) -> Value {
        self.post(&format!("functions/{name}/invoke")).json(event).await.expect(200).json()
    }

    /// The body that a function gives for the event `{}`. Its status must be 200.
    pub async fn output(&self, name: &str) -> String {
        let answer = self.invoke(name, json!({})).await;
        assert_eq!(answer["status"], 200, "{name} failed: {answer:#}");
        answer["response_raw"].as_str().unwrap().to_owned()
    }

    /// `GET /fn/<prefix>/<name>`
    pub fn call(&self, name: &str) -> Request {
        self.get(&self.fn_path(name))
    }

    /// For a function with a short timeout, which on Fission v1.22 includes its start.
    pub async fn until_warm(&self, name: &str) {
        eventually("the function answers", async || (self.call(name).await.status == 200).then_some(())).await;
    }
}

/// Sent when awaited.
#[must_use]
pub struct Request {
    builder: RequestBuilder,
    label: String,
    log: Option<PathBuf>,
}

impl Request {
    pub fn header(self, name: &str, value: &str) -> Self {
        Self { builder: self.builder.header(name, value.as_bytes()), ..self }
    }

    pub fn json(self, body: Value) -> Self {
        Self { builder: self.builder.json(&body), ..self }
    }

    /// Raw bytes, with no content type.
    pub fn body(self, body: impl Into<Body>) -> Self {
        Self { builder: self.builder.body(body), ..self }
    }

    pub fn form(self, form: Form) -> Self {
        Self { builder: self.builder.multipart(form), ..self }
    }

    pub fn into_builder(self) -> RequestBuilder {
        self.builder
    }

    /// For when the server may be gone.
    pub async fn try_send(self) -> reqwest::Result<Reply> {
        let response = self.builder.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Reply { status, headers, bytes: response.bytes().await?.into(), request: self.label, log: self.log })
    }
}

impl IntoFuture for Request {
    type Output = Reply;
    type IntoFuture = BoxFuture<'static, Reply>;

    fn into_future(self) -> Self::IntoFuture {
        let label = self.label.clone();
        Box::pin(async move { self.try_send().await.unwrap_or_else(|error| panic!("{label}: {error:?}")) })
    }
}
