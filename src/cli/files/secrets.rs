//! Recognising a private key.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::model::Language;

/// How much of a file is searched. A key may follow a chain of certificates.
const SAMPLE_BYTES: u64 = 64 << 10;

/// OpenSSH's default names, and key stores, whose contents are encrypted.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^id_(rsa|dsa|ecdsa|ed25519)(_sk)?$|\.(p12|pfx|jks|keystore)$").expect("the pattern is fixed")
});

/// PEM, also inside a JSON string; PuTTY; age; and DER, as PKCS #1, PKCS #8 or SEC 1.
static CONTENTS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?sx-u)
        -----BEGIN[A-Z0-9\x20]*\x20PRIVATE\x20KEY(\x20BLOCK)?-----([\r\n]|\\[rn])
        | \APuTTY-User-Key-File-
        | AGE-SECRET-KEY-1[A-Z0-9]{58}
        | \A\x30(\x82..|\x81.|.)\x02\x01[\x00\x01][\x02\x04\x30]";
    Regex::new(pattern).expect("the pattern is fixed")
});

/// Source code never counts: it may only mention a key, and the function would not run without it.
pub fn is_private_key(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    if Language::of_file(&name).is_some() {
        return false;
    }
    let mut start = Vec::new();
    // A file that cannot be read is reported when it is packed.
    File::open(file).and_then(|file| file.take(SAMPLE_BYTES).read_to_end(&mut start)).ok();
    NAME.is_match(name.as_bytes()) || CONTENTS.is_match(&start)
}
