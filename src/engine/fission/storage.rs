//! The client of Fission's storage service.

use std::{io::Read, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Body, Method, RequestBuilder, Response, StatusCode};
use sha2::{Digest, Sha256};
use url::Url;

use super::settings::{FissionSettings, Tenancy};
use super::signer::{self, Signer};
use crate::code::{Blob, sha256};
use crate::error::{Code, Error, Result};

const NAME: &str = "Fission's storage service";
const PATH: &str = "/v1/archive";
/// The service's own cap on a request, less the form around the file.
const SIZE_LIMIT: u64 = 255 << 20;
const TRANSFER_DEADLINE: Duration = Duration::from_secs(300);
const DEADLINE: Duration = Duration::from_secs(8);

pub struct Storage {
    client: reqwest::Client,
    url: Url,
    /// As Packages name it.
    pod_url: Url,
    master: Option<Vec<u8>>,
    /// Whether the service knows keys that confine a caller to one namespace, as it does from v1.27.
    has_namespace_keys: bool,
}

impl Storage {
    pub fn new(settings: &FissionSettings, master: Option<Vec<u8>>) -> anyhow::Result<Self> {
        let (url, pod_url) = (settings.storage_url()?.join(PATH)?, settings.storage_pod_url()?.join(PATH)?);
        Ok(Self {
            client: crate::outbound::cluster_client(&url)?,
            url,
            pod_url,
            master,
            has_namespace_keys: settings.tenancy == Tenancy::Dynamic,
        })
    }

    /// Returns the archive's URL.
    pub async fn upload(&self, namespace: &str, archive: &Blob) -> Result<String> {
        #[derive(serde::Deserialize)]
        struct Uploaded {
            id: String,
        }
        if archive.size() > SIZE_LIMIT {
            return Err(Error::too_large("the function's package", SIZE_LIMIT));
        }
        // The signature covers the form's exact bytes, so the form is made here.
        let boundary = uuid::Uuid::new_v4().simple();
        let part = r#"Content-Disposition: form-data; name="uploadfile"; filename="package.zip""#;
        let head = Bytes::from(format!("--{boundary}\r\n{part}\r\n\r\n"));
        let tail = Bytes::from(format!("\r\n--{boundary}--\r\n"));
        let form = std::io::Cursor::new(head.clone()).chain(archive.reader()).chain(std::io::Cursor::new(tail.clone()));
        let digest = tokio::task::spawn_blocking(|| sha256(form)).await??;
        let request = (self.client.post(self.url.clone()).timeout(TRANSFER_DEADLINE))
            .header(CONTENT_TYPE, format!("multipart/form-data; boundary={boundary}"))
            .header(CONTENT_LENGTH, archive.size() + (head.len() + tail.len()) as u64)
            .header("x-file-size", archive.size())
            .body(Body::wrap_stream(stream::iter([Ok(head)]).chain(archive.stream()).chain(stream::iter([Ok(tail)]))));
        let response = self.send(request, namespace, &digest).await?.error_for_status().map_err(unreachable)?;
        let Uploaded { id } = response.json().await.map_err(unreachable)?;
        Ok(self.url_of(&id))
    }

    /// The URLs of the archives that were uploaded for this namespace. There are none where the service does not
    /// keep namespaces apart: any of its archives could be another tenant's.
    pub async fn list(&self, namespace: &str) -> Result<Vec<String>> {
        if !self.has_namespace_keys {
            return Ok(Vec::new());
        }
        let request = self.client.get(self.url.clone()).timeout(TRANSFER_DEADLINE);
        let response = self.send(request, namespace, &Sha256::digest([])).await?;
        let ids: Vec<String> = response.error_for_status().map_err(unreachable)?.json().await.map_err(unreachable)?;
        let folder = format!("_tenant_/{namespace}/");
        Ok(ids.iter().filter(|id| id.contains(&folder)).map(|id| self.url_of(id)).collect())
    }

    pub async fn download(&self, namespace: &str, url: &str) -> Result<Blob> {
        let response = self.request_archive(Method::GET, namespace, &self.id_in(url)?, TRANSFER_DEADLINE).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Err(Error::new(Code::NotFound, "the function's archive is missing from Fission's storage"));
        }
        let chunks = response.error_for_status().map_err(unreachable)?.bytes_stream().map_err(unreachable);
        Blob::collect(chunks, "the function's package", SIZE_LIMIT).await
    }

    /// An absent archive is no error.
    pub async fn delete(&self, namespace: &str, url: &str) -> Result<()> {
        let Some(id) = id(url) else { return Ok(()) };
        let response = self.request_archive(Method::DELETE, namespace, &id, DEADLINE).await?;
        match response.status() {
            // The service answers 400 for an id that it does not know.
            StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND => Ok(()),
            _ => response.error_for_status().map(drop).map_err(unreachable),
        }
    }

    /// Whether the service answers, and takes our signature.
    pub async fn probe(&self) -> Result<()> {
        let response =
            self.request_archive(Method::HEAD, "default", "fission-console-probe", Duration::from_secs(3)).await?;
        if response.status().is_server_error() { Err(Error::unreachable(NAME, response.status())) } else { Ok(()) }
    }

    fn url_of(&self, id: &str) -> String {
        let mut url = self.pod_url.clone();
        url.query_pairs_mut().append_pair("id", id);
        url.into()
    }

    /// Only the id is used, so a Package cannot send us to another host.
    fn id_in(&self, url: &str) -> Result<String> {
        let is_service = |url: Url| {
            [&self.url, &self.pod_url].iter().any(|ours| ours.origin() == url.origin())
                || url.host_str().is_some_and(|host| host.starts_with("storagesvc."))
        };
        id(url)
            .filter(|_| Url::parse(url).is_ok_and(is_service))
            .ok_or_else(|| Error::invalid("the function's archive is not in Fission's storage, so it cannot be read"))
    }

    async fn request_archive(&self, method: Method, namespace: &str, id: &str, deadline: Duration) -> Result<Response> {
        let request = self.client.request(method, self.url.clone()).query(&[("id", id)]).timeout(deadline);
        self.send(request, namespace, &Sha256::digest([])).await
    }

    async fn send(&self, request: RequestBuilder, namespace: &str, digest: &[u8]) -> Result<Response> {
        let (request, scope) = match self.has_namespace_keys {
            true => (request.header("x-fission-auth-namespace", namespace), format!("storagesvc:{namespace}")),
            false => (request, "storagesvc".into()),
        };
        let mut request = request.build().map_err(Error::internal)?;
        if let Some(master) = &self.master {
            Signer::derive(master, &scope).sign(&mut request, digest);
        }
        let response = self.client.execute(request).await.map_err(unreachable)?;
        if response.status() == StatusCode::UNAUTHORIZED { Err(signer::refused(NAME)) } else { Ok(response) }
    }
}

/// What names an archive, whichever address of the service its URL has.
pub fn id(url: &str) -> Option<String> {
    let url = Url::parse(url).ok().filter(|url| url.path() == PATH)?;
    url.query_pairs().find(|(name, _)| name == "id").map(|(_, id)| id.into())
}

fn unreachable(error: reqwest::Error) -> Error {
    Error::unreachable(NAME, anyhow::Error::new(error))
}
