//! Compiles a Go function with the developer's own Go, settings and caches.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Result, ensure};
use tokio::process::Command;

use crate::code::Bundle;
use crate::engine::go_overlay;
use crate::supervisor::programs::GO_PROGRAM;

/// `root` has a copy of `files`, and gets the program.
pub async fn build(go: &Path, files: &Bundle, symbol: &str, root: &Path) -> Result<()> {
    for (name, text) in go_overlay(files, symbol)? {
        std::fs::write(root.join(name), text)?;
    }
    let run = async |arguments: &[&str]| {
        let mut command = Command::new(go);
        command.args(arguments).current_dir(root).envs([("CGO_ENABLED", "0"), ("GOWORK", "off")]);
        let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await?;
        ensure!(output.status.success(), "it does not compile\n{}", String::from_utf8_lossy(&output.stderr).trim_end());
        Ok(())
    };
    if !files.contains("go.mod") {
        run(&["mod", "init", "function"]).await?;
    }
    let modules = if files.contains("vendor/modules.txt") { "-mod=vendor" } else { "-mod=mod" };
    run(&["build", modules, "-trimpath", "-buildvcs=false", "-o", GO_PROGRAM, "."]).await
}
