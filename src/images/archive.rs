//! An image as one tar, in the OCI layout. It also has Docker's `manifest.json`, as those of `docker save` do.

use std::{io, sync::Arc};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use oci_client::annotations::ORG_OPENCONTAINERS_IMAGE_REF_NAME;
use serde_json::json;

use super::image::{Image, Part};
use super::registry::Registry;
use crate::error::{Error, Result};

const BLOCK: u64 = 512;
static END: [u8; 2 * BLOCK as usize] = [0; _];

/// Layers pass through from the registry as it is read.
pub struct Archive {
    /// Of the image's manifest.
    pub digest: String,
    pub size: u64,
    pub chunks: BoxStream<'static, io::Result<Bytes>>,
}

impl Archive {
    /// `docker load` gives the image this name and tag.
    pub fn new(registry: &Arc<Registry>, image: &Image, name: &str, tag: &str) -> Result<Self> {
        let (digest, name) = (image.digest(), format!("{name}:{tag}"));
        let path = |part: &Part| blob_path(&part.descriptor.digest);
        let annotations = json!({ORG_OPENCONTAINERS_IMAGE_REF_NAME: tag, "io.containerd.image.name": name});
        let manifest = json!({
            "mediaType": image.media_type, "digest": digest, "size": image.manifest.len(), "annotations": annotations,
        });
        let layers: Vec<_> = image.layers.iter().map(path).collect();
        let texts = [
            ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
            ("index.json", json!({"schemaVersion": 2, "manifests": [manifest]})),
            ("manifest.json", json!([{"Config": path(&image.config_blob), "RepoTags": [name], "Layers": layers}])),
        ];
        let texts = texts.map(|(path, text)| (path.to_owned(), Bytes::from(text.to_string())));

        let mut archive = Self { digest: digest.clone(), size: END.len() as u64, chunks: stream::empty().boxed() };
        let mut files = Vec::new();
        for (path, text) in texts.into_iter().chain([(blob_path(&digest), image.manifest.clone())]) {
            files.push(archive.file(&path, text.len() as u64, one(text))?);
        }
        for part in image.parts() {
            let (path, size) = (path(&part), part.descriptor.size as u64);
            let (registry, origin) = (registry.clone(), image.origin.clone());
            let contents = stream::once(async move { registry.read(&origin, &part).await.map_err(io::Error::other) });
            files.push(archive.file(&path, size, contents.try_flatten().boxed())?);
        }
        archive.chunks = stream::iter(files).flatten().chain(one(Bytes::from_static(&END))).boxed();
        Ok(archive)
    }

    /// Counts one file, and returns its bytes in the tar.
    fn file(&mut self, path: &str, size: u64, contents: Chunks) -> Result<Chunks> {
        let mut header = tar::Header::new_gnu();
        header.set_path(path).map_err(Error::internal)?;
        header.set_entry_type(tar::EntryType::Regular);
        header.set_mode(0o644);
        header.set_size(size);
        header.set_cksum();
        let padding = Bytes::from_static(&END[..(size.next_multiple_of(BLOCK) - size) as usize]);
        self.size += BLOCK + size + padding.len() as u64;
        Ok(one(Bytes::copy_from_slice(header.as_bytes())).chain(contents).chain(one(padding)).boxed())
    }
}

type Chunks = BoxStream<'static, io::Result<Bytes>>;

fn one(bytes: Bytes) -> Chunks {
    stream::iter((!bytes.is_empty()).then_some(Ok(bytes))).boxed()
}

fn blob_path(digest: &str) -> String {
    format!("blobs/{}", digest.replace(':', "/"))
}
