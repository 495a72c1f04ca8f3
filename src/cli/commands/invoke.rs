//! `invoke`: the body goes to standard output, and the call's log and status to standard error.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use reqwest::Method;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use crate::cli::client::{Api, function_path};
use crate::cli::output::{self, Format};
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
    /// A request header
    #[arg(long, short = 'H', value_name = "'NAME: VALUE'", value_parser = header)]
    header: Vec<(HeaderName, HeaderValue)>,
    /// A query parameter
    #[arg(long, short, value_name = "NAME=VALUE")]
    query: Vec<String>,
}

impl Invoke {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        let body = Bytes::from(read_body(&self.body.or(self.data).unwrap_or_default())?);
        let headers = HeaderMap::from_iter(self.header);
        let query: Vec<_> = self.query.iter().map(|pair| pair.split_once('=').unwrap_or((pair.as_str(), ""))).collect();
        let path = function_path(&self.name, "/invoke");
        let request = || api.request(Method::POST, &path).query(&query).headers(headers.clone()).body(body.clone());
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

fn read_body(data: &str) -> Result<Vec<u8>> {
    match data.strip_prefix('@') {
        None => Ok(data.into()),
        Some("-") => {
            let mut body = Vec::new();
            std::io::stdin().read_to_end(&mut body).context("cannot read standard input")?;
            Ok(body)
        }
        Some(file) => std::fs::read(file).with_context(|| format!("cannot read {file}")),
    }
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(':').context("write it as 'Name: value'")?;
    Ok((name.trim().parse()?, HeaderValue::from_bytes(value.trim().as_bytes())?))
}
