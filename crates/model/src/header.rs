//! HTTP headers that a proxy does not forward.

/// Whether a header, named in lower case, is about one connection or its framing, and so is not passed on.
pub fn is_hop_by_hop(name: &str) -> bool {
    let of_proxies = matches!(name, "proxy-authenticate" | "proxy-authorization" | "proxy-connection");
    let of_framing = matches!(name, "content-length" | "te" | "trailer" | "transfer-encoding");
    of_proxies || of_framing || matches!(name, "connection" | "keep-alive" | "upgrade")
}
