//! Where a call came from, and the address that it was sent to.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use actix_web::{HttpRequest, http::header, http::uri::Authority};
use url::Position;

use super::{AppState, HttpSettings};

pub struct Forwarded<'a> {
    /// Whether the connection is from one of `--trusted-proxies`.
    pub is_trusted: bool,
    pub address: IpAddr,
    pub scheme: &'static str,
    pub host: Cow<'a, str>,
    /// The part of the path that the proxy strips, with no final `/`.
    pub base_path: &'a str,
}

impl<'a> Forwarded<'a> {
    /// Takes each value from a trusted proxy, or else from `--public-url`, or else from the request.
    pub fn of(request: &'a HttpRequest, is_function_host: bool) -> Self {
        let settings = &AppState::of(request).settings;
        let is_trusted = settings.trusts(peer_of(request));
        let told = |name| is_trusted.then(|| nearest_first(request, name).next()).flatten();

        let scheme = told("x-forwarded-proto").and_then(scheme).unwrap_or_else(|| settings.scheme());
        let public_url = settings.public_url.as_ref().filter(|_| !is_function_host);
        let host = told("x-forwarded-host")
            .filter(|host| !host.contains('@') && host.parse::<Authority>().is_ok())
            .or_else(|| public_url.map(|url| &url[Position::BeforeHost..Position::AfterPort]))
            .or_else(|| request.headers().get(header::HOST)?.to_str().ok().filter(|host| !host.is_empty()));
        Self {
            is_trusted,
            address: address_of(request),
            scheme,
            host: host.map_or_else(|| request.app_config().local_addr().to_string().into(), Cow::from),
            base_path: if is_function_host { "" } else { settings.base_path() },
        }
    }
}

pub fn address_of(request: &HttpRequest) -> IpAddr {
    let (settings, peer) = (&AppState::of(request).settings, peer_of(request));
    if settings.trusts(peer) { first_untrusted(request, settings, peer) } else { peer }
}

fn peer_of(request: &HttpRequest) -> IpAddr {
    request.peer_addr().map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.ip().to_canonical())
}

/// Each proxy adds its own peer at the end, so whatever precedes the last untrusted address is that caller's claim.
fn first_untrusted(request: &HttpRequest, settings: &HttpSettings, peer: IpAddr) -> IpAddr {
    let mut nearest = peer;
    for address in nearest_first(request, "x-forwarded-for").map_while(address) {
        nearest = address;
        if !settings.trusts(address) {
            break;
        }
    }
    nearest
}

/// The items of a comma-separated header, from the last.
fn nearest_first<'a>(request: &'a HttpRequest, name: &'static str) -> impl Iterator<Item = &'a str> {
    let items = request.headers().get_all(name).rev().flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
    items.map(|item| str::from_utf8(item).unwrap_or_default().trim())
}

/// Some proxies add the port.
fn address(text: &str) -> Option<IpAddr> {
    let address = text.parse().or_else(|_| text.parse().map(|with_port: SocketAddr| with_port.ip()));
    address.ok().map(|address| address.to_canonical())
}

fn scheme(text: &str) -> Option<&'static str> {
    let spellings = [("https", "https"), ("http", "http"), ("wss", "https"), ("ws", "http")];
    spellings.into_iter().find(|(spelling, _)| text.eq_ignore_ascii_case(spelling)).map(|(_, scheme)| scheme)
}
