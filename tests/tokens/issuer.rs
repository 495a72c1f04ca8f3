//! Real signing keys, and the loopback services that stand in for a JWKS URL and for Deck.

use std::{path::PathBuf, sync::Arc};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::support::*;

pub const ISSUER: &str = "https://id.example.com";
pub const AUDIENCE: &str = "functions";

pub fn base64url(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub fn in_seconds(seconds: i64) -> i64 {
    chrono::Utc::now().timestamp() + seconds
}

/// Good claims for a new user, changed by `changes`, where `null` removes one.
pub fn claims(changes: Value) -> Value {
    let mut claims = json!({"sub": unique("sub"), "iss": ISSUER, "aud": AUDIENCE,
        "email": "user@example.com", "exp": in_seconds(3600)});
    let fields = claims.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    claims
}

pub fn assemble(header: Value, claims: &Value, sign: impl FnOnce(&[u8]) -> Vec<u8>) -> String {
    let signed = format!("{}.{}", base64url(header.to_string()), base64url(claims.to_string()));
    format!("{signed}.{}", base64url(sign(signed.as_bytes())))
}

enum Pair {
    Rsa(RsaKeyPair),
    Ec(EcdsaKeyPair),
    Ed(Ed25519KeyPair),
}

pub struct Key {
    id: String,
    pair: Pair,
}

impl Key {
    pub fn rsa() -> Self {
        Self { id: unique("key"), pair: Pair::Rsa(RsaKeyPair::generate(KeySize::Rsa2048).unwrap()) }
    }

    pub fn ec() -> Self {
        Self { id: unique("key"), pair: Pair::Ec(EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap()) }
    }

    pub fn ed() -> Self {
        Self { id: unique("key"), pair: Pair::Ed(Ed25519KeyPair::generate().unwrap()) }
    }

    pub fn sign(&self, claims: &Value) -> String {
        let header = |alg| json!({"alg": alg, "typ": "JWT", "kid": self.id});
        let random = SystemRandom::new();
        match &self.pair {
            Pair::Rsa(pair) => assemble(header("RS256"), claims, |message| {
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign(&RSA_PKCS1_SHA256, &random, message, &mut signature).unwrap();
                signature
            }),
            Pair::Ec(pair) => {
                assemble(header("ES256"), claims, |text| pair.sign(&random, text).unwrap().as_ref().into())
            }
            Pair::Ed(pair) => assemble(header("EdDSA"), claims, |text| pair.sign(text).as_ref().into()),
        }
    }

    pub fn pem_file(&self) -> PathBuf {
        let der = match &self.pair {
            Pair::Rsa(pair) => STANDARD.encode(pair.public_key().as_der().unwrap().as_ref()),
            Pair::Ec(pair) => STANDARD.encode(pair.public_key().as_der().unwrap().as_ref()),
            Pair::Ed(pair) => STANDARD.encode(pair.public_key().as_der().unwrap().as_ref()),
        };
        let file = scratch("key").join("public.pem");
        std::fs::write(&file, format!("-----BEGIN PUBLIC KEY-----\r\n{der}\r\n-----END PUBLIC KEY-----\r\n")).unwrap();
        file
    }

    /// As RFC 7518 and RFC 8037 spell them.
    pub fn jwk(&self) -> Value {
        match &self.pair {
            Pair::Rsa(pair) => {
                let [n, e] = [pair.public_key().modulus(), pair.public_key().exponent()]
                    .map(|number| base64url(number.big_endian_without_leading_zero()));
                json!({"kid": self.id, "kty": "RSA", "use": "sig", "n": n, "e": e})
            }
            Pair::Ec(pair) => {
                let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
                json!({"kid": self.id, "kty": "EC", "crv": "P-256", "x": base64url(x), "y": base64url(y)})
            }
            Pair::Ed(pair) => {
                json!({"kid": self.id, "kty": "OKP", "crv": "Ed25519", "x": base64url(pair.public_key())})
            }
        }
    }
}

type Answerer = Box<dyn FnMut(&str) -> (u16, String) + Send>;

/// Answers each GET by its Bearer token. The text of a 302 is its `Location`.
pub struct Double {
    pub url: String,
    state: Arc<Mutex<(Answerer, Vec<String>)>>,
}

impl Double {
    pub async fn start(answer: impl FnMut(&str) -> (u16, String) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/check", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new((Box::new(answer) as Answerer, Vec::new())));
        let double = Self { url, state: state.clone() };
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                let mut token = String::new();
                let mut lines = BufReader::new(&mut socket).lines();
                while let Some(line) = lines.next_line().await.ok().flatten().filter(|line| !line.is_empty()) {
                    token.extend(line.strip_prefix("authorization: Bearer "));
                }
                let (status, text) = {
                    let (answer, asked) = &mut *state.lock();
                    asked.push(token.clone());
                    answer(&token)
                };
                let location = if status == 302 { format!("location: {text}\r\n") } else { String::new() };
                let reply = format!("HTTP/1.1 {status} -\r\nconnection: close\r\n{location}\r\n{text}");
                socket.write_all(reply.as_bytes()).await.ok();
            }
        });
        double
    }

    /// A Deck that knows these tokens.
    pub async fn deck(good: &[&String]) -> Self {
        let good: Vec<String> = good.iter().map(|token| token.to_string()).collect();
        Self::start(move |token| (if good.iter().any(|known| known == token) { 200 } else { 401 }, String::new())).await
    }

    pub fn always(&self, status: u16, text: impl ToString) {
        let text = text.to_string();
        self.state.lock().0 = Box::new(move |_| (status, text.clone()));
    }

    /// The token of each request so far.
    pub fn asked(&self) -> Vec<String> {
        self.state.lock().1.clone()
    }
}
