//! A package index on this machine that has one package, `greeting`, for each language.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use base64::prelude::*;
use flate2::{Compression, write::GzEncoder};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use crate::support::*;

pub const VERSIONS: [&str; 2] = ["1.0.0", "1.1.0"];
pub const USER: &str = "operator";

/// What comes before the host in a URL.
pub fn userinfo(password: Option<&str>) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');
    password.map_or(String::new(), |password| format!("{USER}:{}@", utf8_percent_encode(password, ESCAPED)))
}

pub fn basic(password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{USER}:{password}")))
}

pub struct Index {
    /// With its password, if it has one.
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
    files: Arc<Mutex<HashMap<String, Vec<u8>>>>,
}

impl Index {
    pub fn start() -> Self {
        Self::start_at("127.0.0.1", None)
    }

    /// It listens on loopback, unless `host` is the name that `two-machines.sh` gives this machine.
    pub fn start_at(host: &str, password: Option<&'static str>) -> Self {
        let listener = TcpListener::bind(if host == "mirror.test" { "10.9.0.1:0" } else { "127.0.0.1:0" }).unwrap();
        let address = format!("{host}:{}", listener.local_addr().unwrap().port());
        let index = Self {
            url: format!("http://{}{address}", userinfo(password)),
            requests: Arc::default(),
            files: Arc::default(),
        };
        index.publish(&VERSIONS);
        index.files.lock().extend([go(), ruby(), php(&format!("http://{address}"))].concat());
        let (files, requests) = (index.files.clone(), index.requests.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (files, requests) = (files.clone(), requests.clone());
                std::thread::spawn(move || answer(stream, &{ files.lock().clone() }, &requests, password));
            }
        });
        index
    }

    /// Lists only these versions, for Python and Node.
    pub fn publish(&self, versions: &[&str]) {
        // Some mirrors repeat the password in their links, and most do not.
        self.files.lock().extend([python(versions), node(&self.url, versions)].concat());
    }

    /// How often a package's archive has been fetched.
    pub fn downloads(&self) -> usize {
        self.requests
            .lock()
            .iter()
            .filter(|path| [".whl", ".tgz", ".zip", ".gem"].iter().any(|end| path.ends_with(end)))
            .count()
    }
}

fn answer(
    mut stream: TcpStream,
    files: &HashMap<String, Vec<u8>>,
    requests: &Mutex<Vec<String>>,
    password: Option<&str>,
) -> Option<()> {
    let head: Vec<_> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first()?.split(' ').nth(1)?;
    let echo = head.join(" ");
    let (status, body) = match files.get(path) {
        _ if password.is_some_and(|password| !echo.contains(&basic(password))) => (401, &[][..]),
        Some(body) => (200, &body[..]),
        None if path.ends_with("/echo") => (200, echo.as_bytes()),
        None => (404, &[][..]),
    };
    if status == 200 {
        requests.lock().push(path.into());
    }
    let kind = if path.ends_with('/') { "text/html" } else { "application/octet-stream" };
    let head = format!(
        "HTTP/1.1 {status} \r\ncache-control: max-age=600\r\ncontent-type: {kind}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n",
        body.len()
    );
    stream.write_all(&[head.as_bytes(), body].concat()).ok()
}

type Files = Vec<(String, Vec<u8>)>;

fn python(versions: &[&str]) -> Files {
    let mut beside = Files::new();
    let wheels = Vec::from_iter(versions.iter().map(|version| {
        let (info, path) =
            (format!("greeting-{version}.dist-info"), format!("/pip/greeting-{version}-py3-none-any.whl"));
        let metadata = format!("Metadata-Version: 2.1\nName: greeting\nVersion: {version}\n");
        // PEP 658, so that a resolver need not fetch the wheel too.
        beside.push((format!("{path}.metadata"), metadata.clone().into()));
        let wheel = zip(&[
            ("greeting.py", format!("TEXT = 'hello {version}'")),
            (&format!("{info}/METADATA"), metadata),
            (&format!("{info}/WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n".into()),
            (&format!("{info}/RECORD"), String::new()),
        ]);
        (path, wheel)
    }));
    let link = |(path, wheel): &(String, Vec<u8>)| {
        format!(
            "<a href='{path}#sha256={}' data-core-metadata='true'>{}</a>",
            hex::encode(Sha256::digest(wheel)),
            &path[5..]
        )
    };
    let page: String = wheels.iter().map(link).collect();
    wheels
        .into_iter()
        .chain(beside)
        .chain([("/pip/greeting/".into(), format!("<!DOCTYPE html>{page}").into())])
        .collect()
}

fn node(url: &str, versions: &[&str]) -> Files {
    let (mut files, mut listing) = (Vec::new(), json!({"name": "greeting"}));
    for &version in versions {
        let (path, mut manifest) =
            (format!("/npm/greeting-{version}.tgz"), json!({"name": "greeting", "version": version}));
        let code = format!("module.exports = 'hello {version}';");
        let archive = gzip(tar(&[("package/package.json", manifest.to_string()), ("package/index.js", code)]));
        manifest["dist"] = json!({"tarball": format!("{url}{path}")});
        listing["versions"][version] = manifest;
        listing["dist-tags"]["latest"] = json!(version);
        files.push((path, archive));
    }
    files.push(("/npm/greeting".into(), listing.to_string().into()));
    files
}

fn go() -> Files {
    let files = VERSIONS.map(|version| {
        let (path, module) = (format!("/go/example.test/greeting/@v/v{version}"), "module example.test/greeting\n");
        let source = format!("package greeting\nconst Text = \"hello {version}\"\n");
        [
            (format!("{path}.info"), json!({"Version": format!("v{version}")}).to_string().into()),
            (format!("{path}.mod"), module.into()),
            (format!("{path}.zip"), zip(&[(&format!("example.test/greeting@v{version}/greeting.go"), source)])),
        ]
    });
    let list = VERSIONS.map(|version| format!("v{version}\n")).concat();
    [files.concat(), vec![("/go/example.test/greeting/@v/list".into(), list.into())]].concat()
}

fn php(url: &str) -> Files {
    let (mut files, mut listing) = (Vec::new(), json!({}));
    for version in VERSIONS {
        let path = format!("/composer/greeting-{version}.zip");
        listing["packages"]["test/greeting"][version] = json!({
            "name": "test/greeting", "version": version, "autoload": {"files": ["greeting.php"]},
            "dist": {"type": "zip", "url": format!("{url}{path}")},
        });
        files.push((path, zip(&[("greeting.php", format!("<?php const GREETING = 'hello {version}';"))])));
    }
    files.push(("/composer/packages.json".into(), listing.to_string().into()));
    files
}

fn ruby() -> Files {
    let gems = VERSIONS.map(|version| {
        let spec = format!(
            "--- !ruby/object:Gem::Specification\nname: greeting\nversion: !ruby/object:Gem::Version\n  version: {version}\n\
             platform: ruby\nsummary: test\nauthors: [test]\nfiles: [lib/greeting.rb]\nrequire_paths: [lib]\n\
             specification_version: 4\n"
        );
        let data = tar(&[("lib/greeting.rb", format!("GREETING = 'hello {version}'"))]);
        (format!("/ruby/gems/greeting-{version}.gem"), tar(&[("metadata.gz", gzip(spec)), ("data.tar.gz", gzip(data))]))
    });
    let listings = [
        ("/ruby/versions".into(), format!("---\ngreeting {} 0\n", VERSIONS.join(",")).into()),
        ("/ruby/info/greeting".into(), format!("---\n{} |\n", VERSIONS.join(" |\n")).into()),
    ];
    [gems, listings].concat()
}

fn tar(files: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_ustar();
        header.set_size(content.as_ref().len() as u64);
        header.set_mode(0o644);
        header.set_entry_type(tar::EntryType::Regular);
        tar.append_data(&mut header, name, content.as_ref()).unwrap();
    }
    tar.into_inner().unwrap()
}

fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}
