//! A function as it was read, and changes that depend on what was read.

use anyhow::Result;
use reqwest::header::{ETAG, IF_MATCH};
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;

use super::api::{Api, function_path, header};
use super::error::{has_code, optional};
use crate::error::Code;
use crate::wire::FunctionDetail;

const MAX_ATTEMPTS: usize = 5;

pub struct Snapshot {
    pub function: FunctionDetail,
    etag: Option<String>,
}

impl Snapshot {
    pub async fn read(api: &Api, name: &str) -> Result<Self> {
        let response = api.send(|| api.request(Method::GET, &function_path(name, ""))).await?;
        // A proxy may mark the tag as weak, and a weak tag never matches.
        let etag = header(&response, ETAG.as_str()).map(|tag| tag.trim_start_matches("W/").into());
        Ok(Self { etag, function: api.parse(response).await? })
    }

    /// `None` if there is no such function.
    pub async fn find(api: &Api, name: &str) -> Result<Option<Self>> {
        optional(Self::read(api, name).await)
    }

    /// Sends the request unless other code was deployed since this was read. Others' changes to settings only cause a
    /// retry, so the request must name nothing but what it changes.
    pub async fn change<T: DeserializeOwned>(&self, api: &Api, request: impl Fn() -> RequestBuilder) -> Result<T> {
        let (name, mut etag, mut retries) = (&self.function.name, self.etag.clone(), 1..MAX_ATTEMPTS);
        loop {
            let conditional = || etag.iter().fold(request(), |request, etag| request.header(IF_MATCH, etag));
            let conflict = match api.fetch(conditional).await {
                Err(error) if has_code(Code::PreconditionFailed, &error) && retries.next().is_some() => error,
                other => return other,
            };
            let latest = Self::read(api, name).await?;
            if !self.has_same_code_as(&latest.function) {
                return Err(conflict.context(format!(
                    "someone else deployed {name} meanwhile, and their code stays; to go ahead, run this again"
                )));
            }
            etag = latest.etag;
        }
    }

    fn has_same_code_as(&self, latest: &FunctionDetail) -> bool {
        let versions = |function: &FunctionDetail| {
            let candidate = function.candidate.as_ref().map(|candidate| candidate.version.clone());
            [function.version.clone(), function.pending_version.clone(), candidate]
        };
        latest.id == self.function.id
            && versions(latest).iter().all(|version| version.is_none() || versions(&self.function).contains(version))
    }
}
