//! Fission's check of a signed request (`pkg/auth/hmac`).

use actix_web::HttpRequest;
use aws_lc_rs::hmac;
use sha2::{Digest, Sha256};

pub const MASTER: &str = "the test cluster's secret";

/// The two headers that sign a request to `service`.
pub fn sign(service: &str, method: &str, target: &str, body: &[u8]) -> [(&'static str, String); 2] {
    let now = chrono::Utc::now().timestamp();
    [
        ("x-fission-auth-timestamp", now.to_string()),
        ("x-fission-auth-signature", signature(service, method, target, body, now)),
    ]
}

pub fn is_signed(request: &HttpRequest, body: &[u8], service: &str) -> bool {
    let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let time: i64 = header("x-fission-auth-timestamp").parse().unwrap_or_default();
    let expected = signature(service, request.method().as_str(), &request.uri().to_string(), body, time);
    (chrono::Utc::now().timestamp() - time).abs() <= 60 && header("x-fission-auth-signature") == expected
}

fn signature(service: &str, method: &str, target: &str, body: &[u8], time: i64) -> String {
    let mac = |key: &[u8], message: &[u8]| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message);
    // HKDF with no salt and one block of output.
    let key = mac(mac(&[0; 32], MASTER.as_bytes()).as_ref(), format!("fission-internal-v1:{service}\x01").as_bytes());
    let message = format!("{method}\n{target}\n{}\n{}", hex::encode(Sha256::digest(body)), time / 60 * 60);
    hex::encode(mac(key.as_ref(), message.as_bytes()))
}
