//! Pulling, pushing and deleting images. Its errors name the registry and the cause, and a tenant may read them.

use std::collections::HashMap;
use std::{io, sync::OnceLock, time::Duration};

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::{IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE};
use oci_client::{Client, Reference, RegistryOperation, secrets::RegistryAuth};
use reqwest::StatusCode;
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::image::{Image, Part};
use super::settings::RegistryAccess;
use crate::error::{Code, Error, Result};
use crate::outbound;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// It covers the sending of a layer too, since nothing is read meanwhile.
const READ_TIMEOUT: Duration = Duration::from_secs(300);
/// For the few small requests that come first, so that a registry which hangs is soon given up.
const PULL_TIMEOUT: Duration = Duration::from_secs(30);
const PARALLEL_BLOBS: usize = 4;

pub struct Registry {
    /// By host.
    logins: HashMap<String, RegistryAuth>,
    authorities: Vec<Vec<u8>>,
    insecure: Vec<String>,
    /// Made when it is first needed, since it reads the machine's certificates.
    client: OnceLock<Result<Client>>,
}

#[derive(serde::Deserialize)]
struct DockerConfig {
    auths: HashMap<String, Login>,
}

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Login {
    /// `username:password`, in Base64.
    auth: String,
    username: String,
    password: String,
}

impl Registry {
    pub fn new(access: &RegistryAccess) -> anyhow::Result<Self> {
        let mut logins = HashMap::new();
        if !access.logins.is_empty() {
            // Without the parser's message, which may quote a password.
            let config = serde_json::from_str::<DockerConfig>(&access.logins).ok();
            for (server, login) in config.context("--registry-auth-file is no .dockerconfigjson")?.auths {
                let both = BASE64_STANDARD.decode(login.auth).ok().and_then(|bytes| String::from_utf8(bytes).ok());
                let (name, password) =
                    both.as_deref().and_then(|both| both.split_once(':')).unwrap_or((&login.username, &login.password));
                ensure!(
                    !password.is_empty(),
                    "--registry-auth-file has no password for {server}; no credential helper is run"
                );
                let host = server.rsplit("://").next().and_then(|rest| rest.split('/').next()).unwrap_or_default();
                logins.insert(host.into(), RegistryAuth::Basic(name.into(), password.into()));
            }
        }
        let authorities =
            CertificateDer::pem_slice_iter(access.authorities.as_bytes()).map(|found| Ok(found?.to_vec()));
        let authorities: Vec<_> = authorities.collect::<anyhow::Result<_>>().context("--registry-ca-file")?;
        ensure!(
            access.authorities.is_empty() || !authorities.is_empty(),
            "--registry-ca-file has no certificate in PEM"
        );
        Ok(Self { logins, authorities, insecure: access.insecure.clone(), client: OnceLock::new() })
    }

    pub async fn pull(&self, name: &Reference) -> Result<Image> {
        self.find(name).await?.ok_or_else(|| fault(name, format!("does not have {name}")))
    }

    /// Pulls all but its layers.
    pub async fn find(&self, name: &Reference) -> Result<Option<Image>> {
        let (client, login) = (self.client()?, self.login(name));
        let pull = async {
            // Otherwise a refused login would be an anonymous request.
            client.auth(name, login, RegistryOperation::Pull).await?;
            let (parsed, digest, config) = client.pull_manifest_and_config(name, login).await?;
            let media_types = [OCI_IMAGE_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE];
            let (manifest, _) = client.pull_manifest_raw(&name.clone_with_digest(digest), login, &media_types).await?;
            Ok(Image {
                origin: name.clone(),
                manifest,
                media_type: parsed.media_type.unwrap_or(OCI_IMAGE_MEDIA_TYPE.into()),
                config: serde_json::from_str(&config)?,
                config_blob: Part { descriptor: parsed.config, contents: Some(config.into_bytes().into()) },
                layers: parsed.layers.into_iter().map(|descriptor| Part { descriptor, contents: None }).collect(),
            })
        };
        let pulled = tokio::time::timeout(PULL_TIMEOUT, pull).await;
        match pulled.unwrap_or_else(|_| Err(io::Error::from(io::ErrorKind::TimedOut).into())) {
            Err(error) if status(&error) == Some(StatusCode::NOT_FOUND) => Ok(None),
            pulled => pulled.map(Some).map_err(|error| failure(name, error)),
        }
    }

    pub async fn push(&self, image: &Image, name: &Reference) -> Result<()> {
        let (client, failed) = (self.client()?, |error| failure(name, error));
        client.auth(name, self.login(name), RegistryOperation::Push).await.map_err(failed)?;
        let push_part = async |part: Part| {
            let (digest, size) = (&part.descriptor.digest, part.descriptor.size as u64);
            let can_mount = part.contents.is_none() && image.origin.registry() == name.registry();
            if client.blob_exists(name, digest).await.map_err(failed)?
                || can_mount && client.mount_blob(name, &image.origin, digest).await.is_ok()
            {
                return Ok(());
            }
            let chunks = self.read(&image.origin, &part).await?.map_err(OciDistributionError::from);
            client.push_blob_stream(name, chunks, digest, Some(size)).await.map(drop).map_err(failed)
        };
        let pushes: Vec<_> = image.parts().into_iter().map(push_part).collect();
        stream::iter(pushes).buffer_unordered(PARALLEL_BLOBS).try_collect::<()>().await?;
        let media_type = image.media_type.parse().map_err(Error::internal)?;
        client.push_manifest_raw(name, image.manifest.clone(), media_type).await.map(drop).map_err(failed)
    }

    /// Deletes the image that has this tag, if there is one. False if the registry deletes no images.
    pub async fn delete(&self, name: &Reference) -> Result<bool> {
        let (client, login, failed) = (self.client()?, self.login(name), |error| failure(name, error));
        let digest = match client.fetch_manifest_digest(name, login).await {
            Err(error) if status(&error) == Some(StatusCode::NOT_FOUND) => return Ok(true),
            found => found.map_err(failed)?,
        };
        // `oci-client` has no request for this.
        let (host, repository) = (name.resolve_registry(), name.repository());
        let scheme = if self.insecure.iter().any(|insecure| insecure == host) { "http" } else { "https" };
        let url = format!("{scheme}://{host}/v2/{repository}/manifests/{digest}").parse().map_err(Error::internal)?;
        let authorities = self.authorities.iter().filter_map(|der| reqwest::Certificate::from_der(der).ok());
        let http = outbound::client_for(&url).tls_certs_merge(authorities).timeout(PULL_TIMEOUT).build();
        let request = http.map_err(Error::internal)?.delete(url);
        let request = match (client.auth(name, login, RegistryOperation::Push).await.map_err(failed)?, login) {
            (Some(token), _) => request.bearer_auth(token),
            (None, RegistryAuth::Basic(name, password)) => request.basic_auth(name, Some(password)),
            (None, _) => request,
        };
        match request.send().await.and_then(reqwest::Response::error_for_status) {
            Err(error) if error.status() == Some(StatusCode::METHOD_NOT_ALLOWED) => Ok(false),
            Err(error) if error.status() != Some(StatusCode::NOT_FOUND) => Err(failed(error.into())),
            _ => Ok(true),
        }
    }

    /// What comes from the registry is checked against its digest.
    pub(super) async fn read(&self, origin: &Reference, part: &Part) -> Result<BoxStream<'static, io::Result<Bytes>>> {
        if let Some(contents) = &part.contents {
            return Ok(contents.stream().boxed());
        }
        let pulled = self.client()?.pull_blob_stream(origin, part.descriptor.digest.as_str()).await;
        Ok(pulled.map_err(|error| failure(origin, error))?.stream)
    }

    fn login(&self, name: &Reference) -> &RegistryAuth {
        let hosts = [name.registry(), name.resolve_registry()];
        hosts.into_iter().find_map(|host| self.logins.get(host)).unwrap_or(&RegistryAuth::Anonymous)
    }

    fn client(&self) -> Result<&Client> {
        let make = || {
            let certificate = |der: &Vec<u8>| Certificate { encoding: CertificateEncoding::Der, data: der.clone() };
            let config = ClientConfig {
                protocol: ClientProtocol::HttpsExcept(self.insecure.clone()),
                extra_root_certificates: self.authorities.iter().map(certificate).collect(),
                use_monolithic_push: true,
                connect_timeout: Some(CONNECT_TIMEOUT),
                read_timeout: Some(READ_TIMEOUT),
                ..ClientConfig::default()
            };
            Client::try_from(config).map_err(Error::internal)
        };
        self.client.get_or_init(make).as_ref().map_err(Clone::clone)
    }
}

fn status(error: &OciDistributionError) -> Option<StatusCode> {
    match error {
        OciDistributionError::AuthenticationFailure(_) | OciDistributionError::UnauthorizedError { .. } => {
            Some(StatusCode::UNAUTHORIZED)
        }
        OciDistributionError::RequestError(error) => error.status(),
        OciDistributionError::ServerError { code, .. } => StatusCode::from_u16(*code).ok(),
        OciDistributionError::RegistryError { envelope, .. } => match envelope.errors.first()?.code {
            OciErrorCode::ManifestUnknown | OciErrorCode::NameUnknown | OciErrorCode::NotFound => {
                Some(StatusCode::NOT_FOUND)
            }
            OciErrorCode::Unauthorized | OciErrorCode::Denied => Some(StatusCode::FORBIDDEN),
            _ => None,
        },
        _ => None,
    }
}

fn failure(name: &Reference, error: OciDistributionError) -> Error {
    let repository = name.repository();
    let what = match status(&error) {
        Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            format!("refuses the server's login for {repository}")
        }
        Some(status) => format!("answered {status}"),
        None if matches!(error, OciDistributionError::RequestError(_) | OciDistributionError::IoError(_)) => {
            format!("cannot be reached: {}", anyhow::Error::new(error).root_cause())
        }
        None => format!("failed: {error}"),
    };
    fault(name, what)
}

fn fault(name: &Reference, what: String) -> Error {
    tracing::warn!(image = %name, "the registry {what}");
    Error::new(Code::Unreachable, format!("the registry {} {what}", name.registry()))
}
