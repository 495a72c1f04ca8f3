//! Where images come from and go to, and how registries are reached.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use oci_client::Reference;

use crate::error::{Error, Result};
use crate::model::{Language, Packaging};

const PLACEHOLDER: &str = "{runtime}";
/// For the Dockerfiles of a server that has no `--runtime-image`. Nobody else can publish under this name.
const LOCAL_RUNTIME_IMAGE: &str = "localhost/fission-console-{runtime}";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Images")]
pub struct ImageSettings {
    /// What functions' images are built on, with {runtime} for the language: registry.example.com/runtimes/{runtime}:1
    #[arg(long, env = "CONSOLE_RUNTIME_IMAGE", value_name = "IMAGE", value_parser = runtime_image)]
    runtime_image: Option<String>,
    /// Where they are pushed, for the packaging image: registry.example.com/functions
    #[arg(long, env = "CONSOLE_REGISTRY", value_name = "HOST[/PATH]", value_parser = registry)]
    pub registry: Option<String>,
    /// The packaging of a new function that names none
    #[arg(long, env = "CONSOLE_DEFAULT_PACKAGING", value_name = "PACKAGING", default_value = "package")]
    pub default_packaging: Packaging,
    /// A file in the form of .dockerconfigjson, with the logins to those two registries
    #[arg(long, env = "CONSOLE_REGISTRY_AUTH_FILE", value_name = "FILE")]
    registry_auth_file: Option<PathBuf>,
    /// A PEM file of certificate authorities that may have signed their certificates, beside the system's
    #[arg(long, env = "CONSOLE_REGISTRY_CA_FILE", value_name = "FILE")]
    registry_ca_file: Option<PathBuf>,
    /// Registries to reach in plain HTTP, although whoever is on the network between can then read logins and change images (comma-separated)
    #[arg(long, env = "CONSOLE_INSECURE_REGISTRIES", value_name = "HOST[:PORT]", value_delimiter = ',')]
    insecure_registries: Vec<String>,
}

/// What any client of the registries needs.
#[derive(Clone, Default)]
pub struct RegistryAccess {
    /// A `.dockerconfigjson`, or nothing.
    pub logins: String,
    /// In PEM.
    pub authorities: String,
    pub insecure: Vec<String>,
}

impl ImageSettings {
    /// Checks the settings, and reads their files.
    pub fn access(&self) -> anyhow::Result<RegistryAccess> {
        ensure!(self.registry.is_none() || self.runtime_image.is_some(), "--registry needs --runtime-image");
        ensure!(self.check(self.default_packaging).is_ok(), "--default-packaging image needs --registry");
        let read = |flag: &str, path: &Option<PathBuf>| match path {
            Some(path) => {
                std::fs::read_to_string(path).with_context(|| format!("{flag}: cannot read {}", path.display()))
            }
            None => Ok(String::new()),
        };
        Ok(RegistryAccess {
            logins: read("--registry-auth-file", &self.registry_auth_file)?,
            authorities: read("--registry-ca-file", &self.registry_ca_file)?,
            insecure: self.insecure_registries.clone(),
        })
    }

    pub fn check(&self, packaging: Packaging) -> Result<()> {
        if packaging == Packaging::Image && self.registry.is_none() {
            return Err(Error::invalid(
                "the packaging image needs a registry, and the operator has not set --registry",
            ));
        }
        Ok(())
    }

    /// For a Dockerfile.
    pub fn runtime_name(&self, language: Language) -> String {
        self.runtime_image.as_deref().unwrap_or(LOCAL_RUNTIME_IMAGE).replace(PLACEHOLDER, language.as_str())
    }

    pub fn runtime(&self, language: Language) -> Result<Reference> {
        if self.runtime_image.is_none() {
            return Err(Error::invalid("an image needs a base, and the operator has not set --runtime-image"));
        }
        self.runtime_name(language).parse().map_err(Error::internal)
    }

    pub fn destination(&self, namespace: &str, function: &str, tag: &str) -> Result<Reference> {
        self.check(Packaging::Image)?;
        let registry = self.registry.as_deref().unwrap_or_default();
        format!("{registry}/{namespace}/{function}:{tag}").parse().map_err(Error::internal)
    }
}

fn runtime_image(text: &str) -> Result<String, &'static str> {
    let is_valid = text.contains(PLACEHOLDER) && text.replace(PLACEHOLDER, "python").parse::<Reference>().is_ok();
    is_valid.then(|| text.into()).ok_or("expected an image's name with {runtime} in it, and no https://")
}

/// A name with no host would mean a public registry.
fn registry(text: &str) -> Result<String, &'static str> {
    let text = text.trim_end_matches('/');
    let parsed = format!("{text}/tenant/function:tag").parse::<Reference>();
    let has_host = parsed.is_ok_and(|image| text.split('/').next() == Some(image.registry()));
    has_host.then(|| text.into()).ok_or("expected HOST[:PORT][/PATH] in lower case, with no https://")
}
