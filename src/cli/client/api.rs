//! Requests to one server.

use std::{io::Write, time::Duration};

use anyhow::{Context, Result, anyhow};
use backon::{ConstantBuilder, Retryable};
use futures_util::{StreamExt, TryStreamExt, stream};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{HeaderMap, HeaderValue, LOCATION, RETRY_AFTER};
use reqwest::{Method, RequestBuilder, Response};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::changes::Changes;
use super::error::{ApiError, optional, retry_delay};
use crate::code::Bundle;
use crate::outbound;
use crate::wire::ErrorBody;
use crate::wire::{FunctionDetail, IMAGE_DIGEST, Timer, TriggerModel, TriggerType};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// For what may upload, build or run a function. The server has its own, shorter limits for these.
const LONG_TIMEOUT: Duration = Duration::from_secs(3600);
const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');
pub const PARALLEL_READS: usize = 8;
const RATE_LIMIT_RETRIES: usize = 5;

pub struct Api {
    pub server: String,
    http: reqwest::Client,
}

/// The path of a function, or of something below it, in the console API.
pub fn function_path(name: &str, below: &str) -> String {
    object_path("/console/api/functions", name, below)
}

pub fn v1_function_path(name: &str, below: &str) -> String {
    function_path(name, below).replacen("/console/api", "/v1", 1)
}

pub fn timer_path(name: &str, below: &str) -> String {
    object_path("/console/api/timetriggers", name, below)
}

pub fn object_path(list: &str, name: &str, below: &str) -> String {
    format!("{list}/{}{below}", utf8_percent_encode(name, PATH_SEGMENT))
}

impl Api {
    pub fn new(server: String, token: Option<&str>) -> Result<Self> {
        let mut headers = HeaderMap::new();
        if let Some(token) = token {
            let mut value = HeaderValue::from_bytes(token.as_bytes()).context("the token has a control character")?;
            value.set_sensitive(true);
            headers.insert("x-auth-token", value);
        }
        let mut http = outbound::client_for(&server.parse()?).default_headers(headers).connect_timeout(CONNECT_TIMEOUT);
        if server.starts_with("http:") {
            // Reading the system's certificates would be the slowest part of most commands.
            http = http.tls_certs_only([]);
        }
        Ok(Self { http: http.build()?, server })
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let timeout = if method == Method::GET { READ_TIMEOUT } else { LONG_TIMEOUT };
        self.http.request(method, format!("{}{path}", self.server)).timeout(timeout)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.fetch(|| self.request(Method::GET, path)).await
    }

    /// A GET that may take long. Its query has the members of these objects, but for those that are `null`.
    pub async fn query<T: DeserializeOwned>(&self, path: &str, objects: &[&Value]) -> Result<T> {
        let members = objects.iter().filter_map(|object| object.as_object()).flatten();
        let pairs: Vec<_> = members.filter(|(_, value)| !value.is_null()).collect();
        self.fetch(|| self.request(Method::GET, path).query(&pairs).timeout(LONG_TIMEOUT)).await
    }

    /// `None` if there is no such thing.
    pub async fn find<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        optional(self.get(path).await)
    }

    pub async fn write<T: DeserializeOwned>(&self, method: Method, path: &str, body: &impl Serialize) -> Result<T> {
        self.fetch(|| self.request(method.clone(), path).json(body)).await
    }

    /// For a request that has no body.
    pub async fn call<T: DeserializeOwned>(&self, method: Method, path: &str) -> Result<T> {
        self.fetch(|| self.request(method.clone(), path)).await
    }

    /// For a DELETE that is answered with no body.
    pub async fn delete(&self, path: &str) -> Result<()> {
        self.send(|| self.request(Method::DELETE, path)).await.map(drop)
    }

    pub async fn fetch<T: DeserializeOwned>(&self, request: impl Fn() -> RequestBuilder) -> Result<T> {
        self.parse(self.send(request).await?).await
    }

    /// An answer's ETag, without its quotes, and its body.
    pub async fn tagged_bytes(&self, request: impl Fn() -> RequestBuilder) -> Result<(String, Vec<u8>)> {
        let response = self.send(request).await?;
        let etag = header(&response, "etag").unwrap_or_default().trim_start_matches("W/").trim_matches('"').into();
        Ok((etag, response.bytes().await.map_err(|error| self.unreachable(error))?.into()))
    }

    pub(super) async fn parse<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        let body = response.bytes().await.map_err(|error| self.unreachable(error))?;
        serde_json::from_slice(&body).with_context(|| self.wrong_server_message("sent an unexpected answer"))
    }

    /// Waits out a brief rate limit, which is why the request may be built again.
    pub(super) async fn send(&self, request: impl Fn() -> RequestBuilder) -> Result<Response> {
        let attempt = || async {
            let response = request().send().await.map_err(|error| self.unreachable(error))?;
            if response.status().is_success() { Ok(response) } else { Err(self.error_of(response).await) }
        };
        let retries = attempt.retry(ConstantBuilder::new().with_max_times(RATE_LIMIT_RETRIES));
        retries.adjust(|error, next_delay| next_delay.and(retry_delay(error))).await
    }

    pub async fn functions(&self) -> Result<Vec<FunctionDetail>> {
        self.read_each("/console/api/functions", function_path).await
    }

    pub async fn function_names(&self) -> Result<Vec<String>> {
        self.names("/console/api/functions").await
    }

    pub async fn change(&self, name: &str, changes: &Changes) -> Result<FunctionDetail> {
        self.write(Method::PATCH, &function_path(name, ""), &changes.to_json()).await
    }

    /// The files of the version that was active when `function` was read.
    pub async fn source(&self, function: &FunctionDetail) -> Result<Bundle> {
        let version = function.version.as_ref().map(|number| format!("&version={number}")).unwrap_or_default();
        let path = function_path(&function.name, &format!("/source?format=zip{version}"));
        let response = self.send(|| self.request(Method::GET, &path).timeout(LONG_TIMEOUT)).await?;
        let zip = response.bytes().await.map_err(|error| self.unreachable(error))?;
        Ok(Bundle::open(Vec::from(zip).into())?)
    }

    /// Writes the archive of a version's image. Returns the image's digest, and the archive's size.
    pub async fn image(&self, name: &str, version: Option<&str>, file: &mut impl Write) -> Result<(String, u64)> {
        let path = function_path(
            name,
            &format!("/image{}", version.map(|number| format!("?version={number}")).unwrap_or_default()),
        );
        let mut response = self.send(|| self.request(Method::GET, &path).timeout(LONG_TIMEOUT)).await?;
        let (digest, mut size) = (header(&response, IMAGE_DIGEST).unwrap_or_default(), 0);
        while let Some(chunk) = response.chunk().await.map_err(|error| self.unreachable(error))? {
            file.write_all(&chunk).context("cannot write the image")?;
            size += chunk.len() as u64;
        }
        Ok((digest, size))
    }

    /// A function's route, and the triggers that open `/invoke/{id}`.
    pub async fn http_triggers(&self, name: &str) -> Result<Vec<TriggerModel>> {
        let mut triggers: Vec<TriggerModel> = self.get(&v1_function_path(name, "/triggers?limit=1000")).await?;
        triggers.retain(|trigger| trigger.kind == TriggerType::Http);
        Ok(triggers)
    }

    pub async fn timers(&self) -> Result<Vec<Timer>> {
        self.read_each("/console/api/timetriggers", timer_path).await
    }

    /// The lists give Kubernetes objects, whose annotations are internal to the server, so each one is read by name.
    async fn read_each<T: DeserializeOwned>(&self, list: &str, path: fn(&str, &str) -> String) -> Result<Vec<T>> {
        let paths = self.names(list).await?.into_iter().map(|name| path(&name, ""));
        let reads = stream::iter(paths).map(|path| async move { self.find::<T>(&path).await }).buffered(PARALLEL_READS);
        Ok(reads.try_collect::<Vec<Option<T>>>().await?.into_iter().flatten().collect())
    }

    async fn names(&self, list: &str) -> Result<Vec<String>> {
        let objects: Vec<Value> = self.get(list).await?;
        Ok(objects.iter().filter_map(|object| Some(object["metadata"]["name"].as_str()?.into())).collect())
    }

    async fn error_of(&self, response: Response) -> anyhow::Error {
        let status = response.status();
        if let Some(location) = header(&response, LOCATION.as_str()) {
            return anyhow!("{} redirects to {location}; if you trust that server, give it as --url", self.server);
        }
        let retry_after = header(&response, RETRY_AFTER.as_str()).and_then(|seconds| seconds.parse().ok());
        match response.json::<ErrorBody>().await {
            Ok(body) => ApiError::new(body, retry_after.map(Duration::from_secs)).into(),
            Err(_) if status.is_server_error() => anyhow!("a proxy at {} answered {status}; try again", self.server),
            Err(_) if status.as_u16() == 413 => anyhow!("a proxy at {} refuses a request of this size", self.server),
            Err(_) => anyhow!(self.wrong_server_message(&format!("answered {status}"))),
        }
    }

    fn unreachable(&self, error: reqwest::Error) -> anyhow::Error {
        let advice = match self.server.parse::<url::Url>() {
            _ if !error.is_connect() => "Try again",
            Ok(url) if outbound::is_loopback(&url) => {
                "Start it with `fission-console serve`, or name another with --url"
            }
            _ => "Check --url and your network",
        };
        anyhow!("no answer from {}: {}\n{advice}.", self.server, anyhow::Error::new(error).root_cause())
    }

    fn wrong_server_message(&self, what: &str) -> String {
        format!("{} {what}; check that --url names a fission-console server", self.server)
    }
}

pub(super) fn header(response: &Response, name: &str) -> Option<String> {
    response.headers().get(name)?.to_str().ok().map(Into::into)
}
