//! An image's manifest and configuration, and adding a recipe's layers to one.

use bytes::Bytes;
use chrono::{DateTime, SecondsFormat};
use oci_client::Reference;
use oci_client::manifest::{self, OciDescriptor};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::recipe::{Recipe, VERSION_LABEL};
use crate::code::Blob;
use crate::error::{Error, Result};

pub struct Image {
    /// Where the blobs are that it does not hold.
    pub(super) origin: Reference,
    pub(super) manifest: Bytes,
    pub(super) media_type: String,
    pub(super) config: Value,
    pub(super) config_blob: Part,
    pub(super) layers: Vec<Part>,
}

/// One blob of an image.
#[derive(Clone)]
pub(super) struct Part {
    pub descriptor: OciDescriptor,
    /// `None` for one that is in the registry.
    pub contents: Option<Blob>,
}

impl Part {
    fn new(media_type: &str, contents: Blob) -> Result<Self> {
        let (digest, size) = (format!("sha256:{}", contents.sha256()?), contents.size() as i64);
        let descriptor = OciDescriptor { media_type: media_type.into(), digest, size, ..OciDescriptor::default() };
        Ok(Self { descriptor, contents: Some(contents) })
    }

    /// Docker's layers are OCI's under other names, and a manifest must not mix the two.
    fn as_oci(&self) -> Self {
        let mut part = self.clone();
        part.descriptor.media_type = match part.descriptor.media_type.as_str() {
            manifest::IMAGE_DOCKER_LAYER_GZIP_MEDIA_TYPE => manifest::IMAGE_LAYER_GZIP_MEDIA_TYPE.into(),
            manifest::IMAGE_DOCKER_LAYER_TAR_MEDIA_TYPE => manifest::IMAGE_LAYER_MEDIA_TYPE.into(),
            other => other.into(),
        };
        part
    }
}

impl Image {
    pub fn digest(&self) -> String {
        format!("sha256:{}", hex::encode(Sha256::digest(&self.manifest)))
    }

    /// A name that means this very image, for one that was pulled.
    pub fn pinned_name(&self) -> String {
        self.origin.clone_with_digest(self.digest()).whole()
    }

    /// What a builder makes of the recipe's Dockerfile, with this as its base. The same two give the same digest. Blocks.
    pub fn with(&self, recipe: &Recipe) -> Result<Self> {
        let built = recipe.built.as_ref().ok_or_else(|| Error::internal("an image of code that was not built"))?;
        let created = DateTime::from_timestamp(built.created as i64, 0).unwrap_or_default();
        let created = created.to_rfc3339_opts(SecondsFormat::Secs, true);
        let (mut config, mut layers) = (self.config.clone(), self.layers.iter().map(Part::as_oci).collect::<Vec<_>>());
        for step in recipe.steps()? {
            let (layer, tar_sha256) = step.layer()?;
            layers.push(Part::new(manifest::IMAGE_LAYER_GZIP_MEDIA_TYPE, layer)?);
            let mut append = |list: &str, item| config.pointer_mut(list)?.as_array_mut().map(|list| list.push(item));
            append("/rootfs/diff_ids", json!(format!("sha256:{tar_sha256}")));
            append("/history", json!({"created": created, "created_by": step.instruction()}));
        }
        config["created"] = created.into();
        config["config"]["Cmd"] = json!(recipe.entry.arguments());
        config["config"]["Labels"][VERSION_LABEL] = built.tag.as_str().into();

        let config_blob = Part::new(manifest::IMAGE_CONFIG_MEDIA_TYPE, config.to_string().into_bytes().into())?;
        let media_type = manifest::OCI_IMAGE_MEDIA_TYPE.to_owned();
        let descriptors: Vec<_> = layers.iter().map(|layer| &layer.descriptor).collect();
        let manifest = json!({"schemaVersion": 2, "mediaType": media_type, "config": config_blob.descriptor, "layers": descriptors});
        Ok(Self {
            origin: self.origin.clone(),
            manifest: manifest.to_string().into(),
            media_type,
            config,
            config_blob,
            layers,
        })
    }

    /// Each blob once.
    pub(super) fn parts(&self) -> Vec<Part> {
        let mut seen = std::collections::HashSet::new();
        self.layers
            .iter()
            .chain([&self.config_blob])
            .filter(|part| seen.insert(&part.descriptor.digest))
            .cloned()
            .collect()
    }
}
