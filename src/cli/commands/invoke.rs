//! `invoke`: the body goes to standard output, and the call's log and status to standard error.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

use crate::cli::client::{Api, function_path};
use crate::cli::input;
use crate::cli::output::{self, Format};
use crate::model::Method;
use crate::wire::Invoked;

#[derive(clap::Args)]
pub struct Invoke {
    /// The function
    name: String,
    /// The request's body: text such as '{"name": "Ada"}', @FILE, or @- for standard input
    body: Option<String>,
    /// The same, as curl spells it
    #[arg(long, short, value_name = "BODY", conflicts_with = "body")]
    data: Option<String>,
    /// Send this file as the body, with the Content-Type that its name suggests
    #[arg(long, short, conflicts_with_all = ["body", "data"])]
    file: Option<PathBuf>,
    /// The HTTP method that the function sees [default: POST]
    #[arg(long, short = 'X')]
    method: Option<Method>,
    /// The path that the function sees, such as /orders/7?full=1 [default: /]
    #[arg(long, short)]
    path: Option<String>,
    /// The version that must answer: the active one or the candidate [default: the active one]
    #[arg(long = "version", id = "number", value_name = "VERSION")]
    version: Option<u32>,
    /// A request header
    #[arg(long, short = 'H', value_name = "'NAME: VALUE'", value_parser = header)]
    header: Vec<(HeaderName, HeaderValue)>,
    /// A query parameter
    #[arg(long, short, value_name = "NAME=VALUE")]
    query: Vec<String>,
}

impl Invoke {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        let body = Bytes::from(match &self.file {
            Some(file) => input::file(file)?,
            None => input::text_or_file(&self.body.or(self.data).unwrap_or_default())?,
        });
        let mut headers = HeaderMap::from_iter(self.header);
        if let Some(file) = &self.file {
            let kind = mime_guess::from_path(file).first_raw().unwrap_or("application/octet-stream");
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(kind));
        }
        if let Some(method) = self.method {
            headers.insert("x-console-method", HeaderValue::from_static(method.as_str()));
        }
        if let Some(number) = self.version {
            headers.insert("x-console-version", number.into());
        }
        let mut path = function_path(&self.name, "/invoke");
        if let Some(target) = &self.path {
            let (seen, query) = target.split_at(target.find('?').unwrap_or(target.len()));
            headers.insert("x-console-path", seen.parse().context("--path has a control character")?);
            path += query;
        }
        let query: Vec<_> = self.query.iter().map(|pair| pair.split_once('=').unwrap_or((pair.as_str(), ""))).collect();
        let request =
            || api.request(reqwest::Method::POST, &path).query(&query).headers(headers.clone()).body(body.clone());
        show(&api.fetch(request).await?, format)
    }
}

/// Fails if the function did, or answered with an error status.
pub fn show(call: &Invoked, format: Format) -> Result<()> {
    let body = match &call.response_base64 {
        Some(exact) => BASE64_STANDARD.decode(exact).context("the server's answer is damaged")?,
        None => call.response_raw.clone().into(),
    };
    format.show(call, |call| {
        // In place of a body, a failed call has its cause and then its stack trace.
        let trace = call.error.as_ref().and_then(|error| call.response_raw.strip_prefix(error)).unwrap_or_default();
        for text in [call.logs.trim_end(), trace.trim()].into_iter().filter(|text| !text.is_empty()) {
            output::note(text);
        }
        if call.error.is_none() {
            output::note(format!("Status {} in {} ms", call.status, call.latency_ms));
            output::print_bytes(&body);
        }
    });
    if let Some(error) = &call.error {
        bail!("the function failed: {error}");
    }
    ensure!(call.status < 400, "the function answered with status {}", call.status);
    Ok(())
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(':').context("write it as 'Name: value'")?;
    Ok((name.trim().parse()?, HeaderValue::from_bytes(value.trim().as_bytes())?))
}
