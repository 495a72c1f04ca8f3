//! The web console: the bundle that `src/web/build.mjs` makes, served from memory under `/console/`.

use std::io::Read;
use std::sync::{LazyLock, OnceLock};

use actix_web::http::header::{self, AcceptEncoding, Encoding, EntityTag, IfNoneMatch};
use actix_web::{HttpMessage, HttpRequest, HttpResponse, guard, web};
use bytes::Bytes;
use flate2::{Compression, read::GzEncoder};

use super::error::{ApiResult, wrong_method};

/// Only our own files run or style anything, nothing is fetched from another host, and no string can become markup.
/// `blob:` is for a picture that a function returns.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self' blob:; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

#[derive(rust_embed::Embed)]
#[folder = "src/web/dist"]
struct Dist;

/// Each file has a route of its own, so that every other path under `/console` is the API's to answer.
pub(super) fn routes(config: &mut web::ServiceConfig) {
    // Relative, as every address in the console is, for a proxy that adds a path in front.
    let to_console = || async { HttpResponse::Found().insert_header((header::LOCATION, "console/")).finish() };
    config.service(get_only(["/", "/console"].map(String::from).into(), to_console));
    for asset in ASSETS.iter() {
        let path = format!("/console/{}", asset.name.trim_end_matches("index.html"));
        config.service(get_only(vec![path], move |request: HttpRequest| async move { asset.respond(&request) }));
    }
}

fn get_only<A: actix_web::FromRequest + 'static>(
    paths: Vec<String>,
    handler: impl actix_web::Handler<A, Output = HttpResponse>,
) -> actix_web::Resource {
    async fn refuse(request: HttpRequest) -> ApiResult<HttpResponse> {
        Err(wrong_method(request.method().as_str(), &["GET", "HEAD"]).into())
    }
    let get_or_head = web::route().guard(guard::Any(guard::Get()).or(guard::Head()));
    web::resource(paths).route(get_or_head.to(handler)).default_service(web::to(refuse))
}

static ASSETS: LazyLock<Vec<Asset>> = LazyLock::new(|| Dist::iter().filter_map(|name| Asset::load(&name)).collect());

struct Asset {
    name: String,
    content_type: String,
    /// Weak, since it stands for both encodings.
    tag: EntityTag,
    plain: Bytes,
    gzipped: OnceLock<Bytes>,
}

impl Asset {
    fn load(name: &str) -> Option<Self> {
        let file = Dist::get(name)?;
        let kind = file.metadata.mimetype();
        Some(Self {
            name: name.into(),
            content_type: if kind.starts_with("text/") { format!("{kind}; charset=utf-8") } else { kind.into() },
            tag: EntityTag::new_weak(hex::encode(&file.metadata.sha256_hash()[..16])),
            plain: Bytes::from_owner(file.data),
            gzipped: OnceLock::new(),
        })
    }

    fn respond(&self, request: &HttpRequest) -> HttpResponse {
        let unchanged = matches!(request.get_header(), Some(IfNoneMatch::Items(tags)) if tags.iter().any(|tag| tag.weak_eq(&self.tag)));
        let mut response = if unchanged { HttpResponse::NotModified() } else { HttpResponse::Ok() };
        response
            .insert_header(header::ETag(self.tag.clone()))
            .insert_header((header::CACHE_CONTROL, "no-cache"))
            .insert_header((header::VARY, "Accept-Encoding"))
            .insert_header((header::CONTENT_SECURITY_POLICY, POLICY))
            .insert_header((header::CROSS_ORIGIN_OPENER_POLICY, "same-origin"))
            .insert_header((header::REFERRER_POLICY, "no-referrer"));
        if unchanged {
            return response.finish();
        }
        response.content_type(self.content_type.as_str());
        let offered = [Encoding::gzip(), Encoding::identity()];
        let chosen = request.get_header::<AcceptEncoding>().and_then(|accepted| accepted.negotiate(offered.iter()));
        if chosen == Some(Encoding::gzip()) {
            response.insert_header((header::CONTENT_ENCODING, "gzip")).body(self.gzipped().clone())
        } else {
            response.body(self.plain.clone())
        }
    }

    fn gzipped(&self) -> &Bytes {
        self.gzipped.get_or_init(|| {
            let mut compressed = Vec::new();
            GzEncoder::new(&self.plain[..], Compression::default())
                .read_to_end(&mut compressed)
                .expect("it is in memory");
            compressed.into()
        })
    }
}
