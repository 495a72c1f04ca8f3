//! What the command line reads besides plain arguments: files, standard input, prompts and times.

use std::io::{IsTerminal, Read, stdin};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Local, NaiveDateTime, TimeDelta, Utc};
use console::Term;

use crate::code::text;

/// `NAME=VALUE`; or `NAME`, for its value in this shell.
pub fn variable(setting: &str) -> Result<(String, String)> {
    if let Some((name, value)) = setting.split_once('=') {
        return Ok((name.into(), value.into()));
    }
    let value = std::env::var(setting).ok();
    Ok((setting.into(), value.with_context(|| format!("--env {setting}: this shell exports no such variable"))?))
}

/// The text itself, or what `@FILE` holds, or with `@-` standard input.
pub fn text_or_file(argument: &str) -> Result<Vec<u8>> {
    match argument.strip_prefix('@') {
        None => Ok(argument.into()),
        Some("-") => standard_input(),
        Some(path) => file(Path::new(path)),
    }
}

pub fn file(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// A file's text, with no BOM and with Unix line ends.
pub fn text_file(path: &Path) -> Result<String> {
    let text = decode(&file(path)?).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.replace("\r\n", "\n"))
}

/// UTF-8, or UTF-16 with a BOM. The BOM is dropped.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let text = text::decode(bytes);
    ensure!(str::from_utf8(bytes).is_ok() || !text.contains(char::REPLACEMENT_CHARACTER), "it is not UTF-8 text");
    Ok(text.into())
}

/// A line that is typed at a terminal and not shown; or else all of standard input.
pub fn unseen(prompt: &str) -> Result<String> {
    if !stdin().is_terminal() {
        return decode(&standard_input()?).context("cannot read standard input");
    }
    let terminal = Term::stderr();
    terminal.write_str(&format!("{prompt} (not shown): "))?;
    Ok(terminal.read_secure_line()?)
}

fn standard_input() -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stdin().read_to_end(&mut bytes).context("cannot read standard input")?;
    Ok(bytes)
}

/// RFC 3339, or a date and perhaps a time of day in this machine's time zone.
pub fn time(text: &str) -> Result<DateTime<Utc>> {
    if let Ok(time) = DateTime::parse_from_rfc3339(text) {
        return Ok(time.to_utc());
    }
    let local = ["", ":00", " 00:00:00"].iter().find_map(|rest| {
        NaiveDateTime::parse_from_str(&format!("{}{rest}", text.replace('T', " ")), "%Y-%m-%d %H:%M:%S").ok()
    });
    let local = local.context("write a time as 2026-12-01, '2026-12-01 09:00' or 2026-12-01T09:00:00Z")?;
    Ok(local.and_local_timezone(Local).earliest().context("your time zone skips that time")?.to_utc())
}

/// A [`time`], or how long ago it was.
pub fn past_time(text: &str) -> Result<DateTime<Utc>> {
    let Ok(ago) = humantime::parse_duration(text) else { return time(text) };
    TimeDelta::from_std(ago).ok().and_then(|ago| Utc::now().checked_sub_signed(ago)).context("that is too long ago")
}
