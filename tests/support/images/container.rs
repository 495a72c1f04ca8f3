//! An image that umoci has unpacked, and running it with nothing of this machine's but its network.

use std::path::PathBuf;
use std::{fs, process::Command};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{output, registry};
use crate::support::{Process, Server, eventually, scratch};

pub struct Unpacked {
    pub root: PathBuf,
    /// Its arguments, variables and user, in the form of the OCI runtime specification.
    pub process: Value,
}

impl Unpacked {
    /// `image` is as skopeo names it.
    pub async fn of(image: &str) -> Self {
        let folder = scratch("image");
        let layout = format!("{}/oci:image", folder.display());
        registry().await.copy(image, &format!("oci:{layout}")).await;
        output(Command::new("umoci").args(["unpack", "--rootless", "--image", &layout]).arg(folder.join("bundle")))
            .await;
        fs::remove_dir_all(folder.join("oci")).unwrap();
        let config: Value = serde_json::from_slice(&fs::read(folder.join("bundle/config.json")).unwrap()).unwrap();
        Self { root: folder.join("bundle/rootfs"), process: config["process"].clone() }
    }

    /// Its entrypoint is the first process, as in any container. It listens on a free port of loopback.
    pub fn command(&self, variables: &[(&str, &str)]) -> Command {
        let texts = |list: &str| self.process[list].as_array().unwrap().iter().map(|item| item.as_str().unwrap());
        let mut command = Command::new(crate::support::tool("bwrap").unwrap());
        command
            .arg("--ro-bind")
            .arg(&self.root)
            .args("/ --dev /dev --proc /proc --tmpfs /tmp --die-with-parent".split(' '));
        command.args("--unshare-user --uid 10001 --gid 10001 --unshare-pid --as-pid-1".split(' ')).args(texts("args"));
        command.env_clear().envs(texts("env").map(|variable| variable.split_once('=').unwrap()));
        command.envs([("PORT", "0"), ("FUNCTION_ADDRESS", "127.0.0.1")]).envs(variables.iter().copied());
        command
    }

    pub async fn run(&self, variables: &[(&str, &str)]) -> Container {
        let mut process = Process::spawn(&mut self.command(variables));
        let address = eventually("the container listens", async || {
            assert!(process.exited().is_none(), "{}{}", process.stdout(), process.stderr());
            Some(process.stdout().split_once("listening on ")?.1.split_once('\n')?.0.to_owned())
        });
        Container { server: Server::at(format!("http://{}", address.await)), process }
    }
}

pub struct Container {
    pub server: Server,
    pub process: Process,
}

impl Container {
    pub async fn await_output(&self, text: &str) {
        eventually(&format!("it prints {text}"), async || self.process.stdout().contains(text).then_some(())).await;
    }

    /// Sends its first process SIGTERM.
    pub fn terminate(&self) {
        let bwrap = procfs::process::Process::new(self.process.id() as i32).unwrap();
        let first = bwrap.task_main_thread().unwrap().children().unwrap()[0];
        kill_process(Pid::from_raw(first as i32).unwrap(), Signal::TERM).unwrap();
    }
}
