//! Fission's storage service (`pkg/storagesvc`), and how the fetcher reads a Package's archives.

use std::collections::HashMap;

use actix_multipart::Multipart;
use actix_web::{HttpRequest, HttpResponse, web};
use base64::prelude::*;
use futures_util::{TryStreamExt, stream};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Fission, Release, signature::is_signed, text};

pub(super) async fn archive(
    request: HttpRequest,
    query: web::Query<HashMap<String, String>>,
    body: web::Bytes,
    fission: web::Data<Fission>,
    release: web::Data<Release>,
) -> HttpResponse {
    let claimed = request.headers().get("x-fission-auth-namespace").and_then(|value| value.to_str().ok());
    let confined = claimed.filter(|namespace| is_signed(&request, &body, &format!("storagesvc:{namespace}")));
    if **release == Release::Current && confined.is_none() && !is_signed(&request, &body, "storagesvc") {
        return HttpResponse::Unauthorized().finish();
    }
    if request.method() == "POST" {
        return match upload(&request, body).await {
            Some(file) => HttpResponse::Ok().body(json!({"id": fission.store(confined, file)}).to_string()),
            None => HttpResponse::BadRequest().body("missing upload file\n"),
        };
    }
    let Some(id) = query.get("id") else {
        let mut ids: Vec<_> = fission.archives.lock().keys().cloned().collect();
        ids.retain(|id| confined.is_none() || owner_of(id) == confined);
        return HttpResponse::Ok().body(json!(ids).to_string());
    };
    if confined.zip(owner_of(id)).is_some_and(|(caller, owner)| caller != owner) {
        return HttpResponse::NotFound().body("Error retrieving item: not found\n");
    }
    let mut archives = fission.archives.lock();
    match (request.method().as_str(), archives.get(id).cloned()) {
        ("DELETE", Some(_)) => {
            archives.remove(id);
            HttpResponse::Ok().finish()
        }
        ("DELETE", None) => HttpResponse::BadRequest().body("not found\n"),
        (_, Some(file)) => HttpResponse::Ok().body(file),
        (_, None) => HttpResponse::NotFound().body("Error retrieving item: not found\n"),
    }
}

fn owner_of(id: &str) -> Option<&str> {
    id.split_once("/_tenant_/")?.1.split('/').next()
}

async fn upload(request: &HttpRequest, body: web::Bytes) -> Option<Vec<u8>> {
    let size: usize = request.headers().get("x-file-size")?.to_str().ok()?.parse().ok()?;
    let mut form = Multipart::new(request.headers(), stream::iter([Ok(body)]));
    let mut field = form.try_next().await.ok()?.filter(|field| field.name() == Some("uploadfile"))?;
    field.content_disposition()?.get_filename()?;
    Some(field.bytes(size).await.ok()?.ok()?.to_vec()).filter(|file| file.len() == size)
}

impl Fission {
    /// Returns the id.
    pub fn store(&self, namespace: Option<&str>, file: Vec<u8>) -> String {
        let folder = namespace.map(|namespace| format!("_tenant_/{namespace}/")).unwrap_or_default();
        let id = format!("/fission/fission-functions/{folder}{}", uuid::Uuid::new_v4());
        self.archives.lock().insert(id.clone(), file);
        id
    }

    /// The bytes of a Package's `source` or `deployment`.
    pub(super) fn fetch(&self, archive: &Value) -> Option<Vec<u8>> {
        if let Some(literal) = archive["literal"].as_str() {
            return BASE64_STANDARD.decode(literal).ok().filter(|bytes| bytes.len() <= 256 * 1024);
        }
        let url = url::Url::parse(text(&archive["url"])).ok()?;
        let (_, id) = url.query_pairs().find(|(name, _)| name == "id")?;
        let (file, sum) = (self.archives.lock().get(&*id)?.clone(), text(&archive["checksum"]["sum"]));
        (sum.is_empty() || sum == hex::encode(Sha256::digest(&file))).then_some(file)
    }
}

/// A zip becomes a folder, and anything else a file.
pub fn unpack(archive: &[u8], to: &std::path::Path) -> Option<()> {
    match zip::ZipArchive::new(std::io::Cursor::new(archive)) {
        Ok(mut zip) => zip.extract(to).ok(),
        Err(_) => std::fs::write(to, archive).ok(),
    }
}
