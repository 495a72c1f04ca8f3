//! A real registry with a password, runtime images in it, and the tools that others read and build images with.

mod container;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, process::Command};

use base64::prelude::*;
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};

pub use container::Unpacked;

use super::{
    Language, Language::*, Process, Tool, eventually, free_port, needs, provided, python, scratch, tool, unique,
};

const USER: &str = "console";
pub const PASSWORD: &str = "not-for-any-log";
const PASSWORD_HASH: &str = "$2y$04$k7nZ7Bsa/REwR879j7qxbufg8VFPgeIaLeLy.QT9WCICOiYBwm.86";

/// This run's.
pub async fn registry() -> &'static Registry {
    static SHARED: OnceCell<Registry> = OnceCell::const_new();
    needs!(Tool("docker-registry"), Tool("skopeo"), Tool("umoci"), Tool("buildah"), Tool("bwrap"));
    SHARED.get_or_init(Registry::start).await
}

pub struct Registry {
    pub host: String,
    pub logins: PathBuf,
    /// The languages whose runtime image it has.
    bases: Mutex<HashSet<&'static str>>,
    _process: Process,
}

impl Registry {
    async fn start() -> Self {
        let (folder, host) = (scratch("registry"), format!("127.0.0.1:{}", free_port()));
        fs::write(folder.join("htpasswd"), format!("{USER}:{PASSWORD_HASH}\n")).unwrap();
        let settings = json!({"version": "0.1", "log": {"level": "warn"}, "http": {"addr": host},
            "storage": {"filesystem": {"rootdirectory": folder.join("data")}, "delete": {"enabled": true}},
            "auth": {"htpasswd": {"realm": "tests", "path": folder.join("htpasswd")}}});
        fs::write(folder.join("config.yml"), settings.to_string()).unwrap();
        let mut process =
            Process::spawn(Command::new(tool("docker-registry").unwrap()).arg("serve").arg(folder.join("config.yml")));
        eventually("the registry listens", async || {
            assert!(process.exited().is_none(), "{}", process.stderr());
            std::net::TcpStream::connect(&host).ok()
        })
        .await;
        Self { logins: logins(&host, PASSWORD), host, bases: Mutex::default(), _process: process }
    }

    /// The variables of a server that can give images as archives.
    pub fn for_archives(&self) -> Vec<(&'static str, String)> {
        vec![
            ("CONSOLE_RUNTIME_IMAGE", self.runtime_image("{runtime}")),
            ("CONSOLE_REGISTRY_AUTH_FILE", self.logins.display().to_string()),
            ("CONSOLE_INSECURE_REGISTRIES", self.host.clone()),
        ]
    }

    /// Of one that also pushes them.
    pub fn for_pushes(&self) -> Vec<(&'static str, String)> {
        [self.for_archives(), vec![("CONSOLE_REGISTRY", format!("{}/functions", self.host))]].concat()
    }

    pub fn runtime_image(&self, language: &str) -> String {
        format!("{}/runtimes/{language}:1", self.host)
    }

    /// Pushes the language's runtime image, once. It is laid out as those of `images/` are.
    pub async fn add_runtime(&self, language: Language) {
        needs!(language);
        let mut bases = self.bases.lock().await;
        if bases.contains(language.name()) {
            return;
        }
        let (name, folder) = (language.name(), scratch("base"));
        let print = async |program: &str, flag, code| output(Command::new(program).args([flag, code])).await;
        let (interpreter, version, libraries) = match language {
            Python => (python().0.clone(), python().1.clone(), provided(&format!("python-{}-", python().1))),
            Node => {
                let program = print("node", "-p", "process.execPath").await;
                (program.trim().into(), print("node", "-p", "process.versions.node").await, provided("nodejs-"))
            }
            Php => (tool("php-cgi").unwrap(), print("php", "-r", "echo PHP_VERSION;").await, None),
            Ruby => (tool("ruby").unwrap(), print("ruby", "-e", "puts RUBY_VERSION").await, None),
            Go => ("/bin/sh".into(), String::new(), None),
        };
        let mut script = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/support/images/make-base"));
        script.arg(folder.join("root")).args([name, env!("CARGO_BIN_EXE_fission-console-agent")]);
        output(script.arg(interpreter).args(libraries)).await;
        let libc = output(Command::new("getconf").arg("GNU_LIBC_VERSION")).await;
        let steps = format!(
            "umoci init --layout oci && umoci new --image oci:base && umoci insert --rootless --image oci:base root / &&
             umoci config --image oci:base --config.user 10001:10001 --config.env PATH=/usr/local/bin:/usr/bin:/bin \
             --config.entrypoint fission-console-agent --config.entrypoint serve --config.entrypoint {name} \
             --config.label fission-console.language={name} --config.label fission-console.interpreter={} \
             --config.label 'fission-console.libc={}'",
            version.trim(),
            libc.trim()
        );
        output(Command::new("sh").args(["-c", &steps]).current_dir(&folder)).await;
        self.copy(&format!("oci:{}/oci:base", folder.display()), &format!("docker://{}", self.runtime_image(name)))
            .await;
        fs::remove_dir_all(folder).unwrap();
        bases.insert(name);
    }

    /// A copy of a runtime image with another label. Gives the `--runtime-image` that names it.
    pub async fn relabelled(&self, language: Language, label: &str) -> String {
        let (layout, path) = (format!("{}/oci:base", scratch("base").display()), unique("other"));
        self.copy(&format!("docker://{}", self.runtime_image(language.name())), &format!("oci:{layout}")).await;
        output(Command::new("umoci").args(["config", "--image", &layout, "--config.label", label])).await;
        self.copy(&format!("oci:{layout}"), &format!("docker://{}/{path}/{language}:1", self.host)).await;
        format!("{}/{path}/{{runtime}}:1", self.host)
    }

    /// Between any two of skopeo's transports.
    pub async fn copy(&self, from: &str, to: &str) {
        output(self.skopeo("copy").args(["--quiet", "--src-tls-verify=false", "--dest-tls-verify=false", from, to]))
            .await;
    }

    /// `None` if there is no such image.
    pub async fn inspect(&self, image: &str) -> Option<Value> {
        let mut skopeo = self.skopeo("inspect");
        skopeo.args(["--tls-verify=false", "--no-tags", image]);
        let ran = tokio::process::Command::from(skopeo).output().await.unwrap();
        let said = String::from_utf8_lossy(&ran.stderr);
        assert!(ran.status.success() || said.contains("manifest unknown"), "{said}");
        serde_json::from_slice(&ran.stdout).ok()
    }

    /// Has buildah build a context, and push it. Gives its digest, or else what buildah said.
    pub async fn build(&self, context: &[u8], destination: &str) -> Result<String, String> {
        let folder = scratch("buildah");
        tar::Archive::new(flate2::read::GzDecoder::new(context)).unpack(folder.join("context")).unwrap();
        let steps = r#"run() { buildah --root "$PWD/root" --runroot "$PWD/run" --storage-driver vfs "$@"; }
            run build --quiet --isolation chroot --tls-verify=false --tag built context &&
            run push --quiet --tls-verify=false --digestfile digest built "docker://$0"
            status=$?; run rmi --all --force; exit $status"#;
        let mut shell = tokio::process::Command::new("sh");
        shell.args(["-c", steps, destination]).current_dir(&folder).env("REGISTRY_AUTH_FILE", &self.logins);
        let ran = shell.output().await.unwrap();
        fs::read_to_string(folder.join("digest")).map_err(|_| String::from_utf8_lossy(&ran.stderr).into())
    }

    fn skopeo(&self, verb: &str) -> Command {
        let mut skopeo = Command::new(tool("skopeo").unwrap());
        skopeo.args(["--insecure-policy", verb]).env("REGISTRY_AUTH_FILE", &self.logins);
        skopeo
    }
}

/// A file as `docker login` leaves it.
pub fn logins(host: &str, password: &str) -> PathBuf {
    let file = scratch("logins").join("config.json");
    let auth = BASE64_STANDARD.encode(format!("{USER}:{password}"));
    fs::write(&file, json!({"auths": {host: {"auth": auth}}}).to_string()).unwrap();
    file
}

/// As [`super::run`], without holding up the thread, which may be the double's.
async fn output(command: &mut Command) -> String {
    let mut command = std::mem::replace(command, Command::new(""));
    tokio::task::spawn_blocking(move || super::run(&mut command)).await.unwrap()
}
