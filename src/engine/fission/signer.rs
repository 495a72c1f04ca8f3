//! The signatures that Fission's router and storage service want, from v1.23.

use aws_lc_rs::{hkdf, hmac};
use chrono::Utc;
use reqwest::Request;
use reqwest::header::{HeaderName, HeaderValue};
use url::Position;

use crate::error::{Code, Error};

const TIMESTAMP: HeaderName = HeaderName::from_static("x-fission-auth-timestamp");
const SIGNATURE: HeaderName = HeaderName::from_static("x-fission-auth-signature");

pub fn refused(service: &str) -> Error {
    let hint = "--fission-secret-file must hold Fission's secret, and the clocks must agree";
    Error::new(Code::Unreachable, format!("{service} refuses our signature: {hint}"))
}

pub struct Signer(hmac::Key);

impl Signer {
    /// `scope` is a service's name, and for the storage service may end in `:<namespace>`.
    pub fn derive(master: &[u8], scope: &str) -> Self {
        let secret = hkdf::Salt::new(hkdf::HKDF_SHA256, &[]).extract(master);
        let info = [b"fission-internal-v1:", scope.as_bytes()];
        Self(secret.expand(&info, hmac::HMAC_SHA256).expect("one block is within HKDF's limit").into())
    }

    /// `digest` is the SHA-256 of the request's body.
    pub fn sign(&self, request: &mut Request, digest: &[u8]) {
        let now = Utc::now().timestamp();
        let signature = self.signature(request, digest, now);
        let headers = request.headers_mut();
        headers.insert(TIMESTAMP, now.into());
        headers.insert(SIGNATURE, HeaderValue::try_from(signature).expect("hex is a header value"));
    }

    fn signature(&self, request: &Request, digest: &[u8], time: i64) -> String {
        let target = &request.url()[Position::BeforePath..Position::AfterQuery];
        let message =
            [request.method().as_str(), target, &hex::encode(digest), &(time - time % 60).to_string()].join("\n");
        hex::encode(hmac::sign(&self.0, message.as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;

    #[test]
    fn a_signature_covers_method_target_body_and_minute() {
        let url = "http://router/fission-function/ns/fn?a=1".parse().unwrap();
        let request = Request::new(reqwest::Method::POST, url);
        assert_eq!(
            Signer::derive(b"example-master", "router-internal").signature(
                &request,
                &Sha256::digest("{}"),
                1_700_000_000
            ),
            "21751966b853b88c0785c68f449aad12b74b26233fa3589717f4005a4ad3c608"
        );
    }
}
