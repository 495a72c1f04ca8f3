//! The bubblewrap command line: which namespaces a job gets, and which files are in them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::job::{Job, Role};
use crate::launch::Launch;
use crate::network::{self, Network, Uplink};

use crate::folders::{Folder, Folders};

/// Programs, libraries and public data. Of `/etc`, only what holds no secret.
const SYSTEM: &[&str] = &[
    "/bin",
    "/lib",
    "/lib64",
    "/usr/bin",
    "/usr/include",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/local/lib",
    "/usr/local/share/fonts",
    "/usr/share",
    "/var/cache/fontconfig",
    "/etc/alternatives",
    "/etc/ca-certificates",
    "/etc/crypto-policies",
    "/etc/fonts",
    "/etc/hosts",
    "/etc/ld.so.cache",
    "/etc/mime.types",
    "/etc/nsswitch.conf",
    "/etc/os-release",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/certs",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
];
const NAMESPACES: &str = "--unshare-user --disable-userns --unshare-pid --unshare-ipc --unshare-uts \
    --unshare-cgroup-try --die-with-parent --cap-drop ALL --uid 1000 --gid 1000";
const SHARED_MEMORY: u64 = 16 << 20;

pub struct JailOptions {
    /// The name of the host, the user and the group inside.
    pub name: &'static str,
    /// What every job can read, beside the system's programs and libraries.
    pub read_only_paths: Vec<PathBuf>,
    /// A folder that no job sees, even inside one of those.
    pub hidden: PathBuf,
    /// In bytes.
    pub tmp_size: u64,
}

pub struct Jail {
    bwrap: PathBuf,
    etc: Arc<Folder>,
    options: JailOptions,
    filter: Vec<u8>,
}

impl Jail {
    pub fn new(options: JailOptions, folders: &Folders) -> Result<Self> {
        let passwd = format!("{}:x:1000:1000::/tmp:/bin/sh\n", options.name);
        let group = format!("{}:x:1000:\n", options.name);
        Ok(Self {
            bwrap: which::which("bwrap").ok().context("bwrap is not in PATH")?,
            etc: folders.make_with(&[("passwd", &passwd), ("group", &group), ("resolv.conf", &network::resolver())])?,
            options: JailOptions { hidden: options.hidden.canonicalize()?, ..options },
            #[cfg(target_os = "linux")]
            filter: super::seccomp::filter()?,
            #[cfg(not(target_os = "linux"))]
            filter: Vec::new(),
        })
    }

    pub fn command(&self, job: &Job, network: Network, launch: &mut Launch) -> io::Result<(Command, Option<Uplink>)> {
        let mut command = Command::new(&self.bwrap);
        command.args(NAMESPACES.split(' ')).args(["--hostname", self.options.name]).current_dir("/");
        if matches!(job.role, Role::Build) {
            // The kernel reports the end of a namespace's first process only after that of all the others.
            command.arg("--as-pid-1");
        }

        let (filter, mut writer) = io::pipe()?;
        writer.write_all(&self.filter)?;
        command.args(["--seccomp", &launch.pass(filter.into())?]);

        let (mut resolver, mut uplink) = (PathBuf::from("/etc/resolv.conf"), None);
        match network {
            Network::Host => {}
            Network::None => _ = command.arg("--unshare-net"),
            Network::Isolated => {
                let (connected, signal) = io::pipe()?;
                launch.own_network();
                command.args(["--block-fd", &launch.pass(connected.into())?]);
                (resolver, uplink) = (self.etc.path().join("resolv.conf"), Some(Uplink::new(signal)));
            }
        }

        self.add_files(&mut command, job, &resolver, launch)?;
        // Set outside the jail, the limit would count every process of the host's user.
        command.args(["--chdir", "/tmp", "--", "prlimit", &format!("--nproc={}", job.limits.processes), "--"]);
        command.args(&job.args);
        Ok((command, uplink))
    }

    fn add_files(&self, command: &mut Command, job: &Job, resolver: &Path, launch: &mut Launch) -> io::Result<()> {
        // Read-only, or a job could rewrite the memory of the first process, whose death is what ends the others.
        command.args(["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]);
        command.args(["--size", &SHARED_MEMORY.to_string(), "--tmpfs", "/dev/shm"]);
        command.args(["--size", &self.options.tmp_size.to_string(), "--tmpfs", "/tmp"]);

        let mut visible: Vec<&Path> = SYSTEM.iter().map(Path::new).collect();
        for path in &visible {
            match path.read_link() {
                Ok(target) if path.parent() == Some("/".as_ref()) => command.arg("--symlink").arg(target).arg(path),
                _ => command.arg("--ro-bind-try").args([path, path]),
            };
        }

        let (passwd, group) = (self.etc.path().join("passwd"), self.etc.path().join("group"));
        let etc = [(&*passwd, "/etc/passwd"), (&*group, "/etc/group"), (resolver, "/etc/resolv.conf")];
        let mounts = (etc.into_iter().filter(|(file, _)| file.exists()))
            .map(|(outside, inside)| (outside, Path::new(inside), false))
            .chain(self.options.read_only_paths.iter().map(|path| (&**path, &**path, false)))
            .chain(job.mounts.iter().map(|mount| (&*mount.outside, &*mount.inside, mount.writable)));
        for (outside, inside, writable) in mounts {
            if outside == inside {
                if visible.iter().any(|folder| inside.starts_with(folder)) {
                    continue;
                }
                visible.push(inside);
            }
            command.arg(if writable { "--bind" } else { "--ro-bind" }).arg(launch.stage_path(outside)?).arg(inside);
        }

        // The data folder may lie within something that is visible.
        for folder in visible {
            if let Some(rest) = folder.canonicalize().ok().and_then(|real| self.options.hidden.strip_prefix(real).ok())
            {
                command.arg("--tmpfs").arg(folder.join(rest)).arg("--remount-ro").arg(folder.join(rest));
            }
        }
        // These two are memory that no size bounds.
        command.args(["--remount-ro", "/dev", "--remount-ro", "/"]);
        Ok(())
    }
}
