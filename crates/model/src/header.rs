//! HTTP headers that a proxy does not forward.

use std::borrow::Cow;

/// Who may send a request header to a function.
enum Sender {
    Anyone,
    TrustedProxy,
    Nobody,
}

/// Whether a header, named in lower case, is about one connection or its framing, and so is not passed on.
pub fn is_hop_by_hop(name: &str) -> bool {
    let of_proxies = matches!(name, "proxy-authenticate" | "proxy-authorization" | "proxy-connection");
    let of_framing = matches!(name, "content-length" | "te" | "trailer" | "transfer-encoding");
    of_proxies || of_framing || matches!(name, "connection" | "keep-alive" | "upgrade")
}

/// Whether a request header, named in lower case, may reach a function. `is_trusted` is whether a trusted proxy sent it.
///
/// WSGI, Rack and CGI read `x_real_ip`, and PHP `x.real.ip` too, as `x-real-ip`. No proxy spells its own headers so.
pub fn may_send(name: &str, is_trusted: bool) -> bool {
    let is_odd = |byte: u8| !byte.is_ascii_alphanumeric() && byte != b'-';
    let plain: Cow<str> =
        if name.bytes().any(is_odd) { name.replace(|c: char| is_odd(c as u8), "-").into() } else { name.into() };
    match sender(&plain) {
        // The server replaces this header, but only as it is spelled here.
        Sender::Anyone => plain != "x-request-id" || plain == name,
        Sender::TrustedProxy => is_trusted && matches!(plain, Cow::Borrowed(_)),
        Sender::Nobody => false,
    }
}

fn sender(name: &str) -> Sender {
    match name {
        "host" | "x-forwarded-for" | "x-forwarded-proto" | "x-forwarded-host" | "x-forwarded-prefix" => Sender::Nobody,
        "x-auth-token" | "expect" | "x-job-id" | "x-job-attempt" => Sender::Nobody,
        // CGI would make it the variable HTTP_PROXY.
        "proxy" => Sender::Nobody,
        // Frameworks and libraries take the caller's address from these,
        "forwarded" | "forwarded-for" | "x-real-ip" | "client-ip" | "x-client-ip" | "x-cluster-client-ip" => {
            Sender::TrustedProxy
        }
        "true-client-ip" | "cf-connecting-ip" | "fastly-client-ip" | "x-original-forwarded-for" => Sender::TrustedProxy,
        // and the scheme and the path from these.
        "front-end-https" | "x-scheme" | "x-url-scheme" | "x-original-url" | "x-rewrite-url" | "x-script-name" => {
            Sender::TrustedProxy
        }
        _ if name.starts_with("x-forwarded") => Sender::TrustedProxy,
        _ if is_hop_by_hop(name) || name.starts_with("x-fission-") || name.starts_with("x-console-") => Sender::Nobody,
        _ => Sender::Anyone,
    }
}
