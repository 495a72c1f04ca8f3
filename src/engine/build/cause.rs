//! Finds the line of a failed build's log that gives the cause. Tools end with advice, a usage text or a stack trace.

use std::sync::LazyLock;

use regex::Regex;

use crate::error::Error;

const MAX_LENGTH: usize = 500;

/// The most telling first. Each one's group is the cause, and its first match counts.
const PATTERNS: [&str; 19] = [
    // uv's reason for refusing a lock file is better than ours, unless it is that they disagree.
    r"^error: (Failed to (?:fetch|parse|download).*(?:\n +cause: .*)*)",
    r"^fission-console: (.*)",
    // Go, TypeScript, and C in a native package.
    r"^(\S+\.go:[0-9]+.*)",
    r"^(\S+\([0-9,]+\): error TS.*)",
    r"^\s*(\S+:[0-9]+:[0-9]+: (?:fatal )?error: .*)",
    r"^(go: (?:.*:\n\t.*|.* requires go .*|.*: .*))",
    // Poetry, and uv.
    r"^(pyproject.toml changed significantly .*)",
    r"^error: (.*(?:\n +cause: .*)+)",
    // npm, pnpm and both Yarns.
    r"^npm (?:error|ERR!) ((?:Invalid|Missing): .*lock file.*)",
    r"^\s*(\[?ERR_PNPM_\w+.*)",
    r"YN00(?:01|0[2-9]|[1-4][0-9]|82): [│ ]*(.*(?:forbidden|[Ee]rror|No candidates|couldn't be built|not found).*)",
    // What a script threw.
    r"^(?:npm (?:error|ERR!) |Usage )?(\w*Error(?: \[\w+\])?: .*)",
    r"^npm (?:error|ERR!) (?:notarget |404 +)?((?:[A-Z'`]|request to |command (?:sh|failed)).*)",
    // Composer.
    r"^  Problem 1\n +- (.*)",
    r"^In \S+ line [0-9]+:\s*\n((?: +\S.*\n)+)",
    // Bundler.
    r"^(\[!\] .*|Could not (?:find|fetch|reach) .*|Your Ruby version .*)",
    r"^(An error occurred while installing .*)",
    r"^\s?(?i:error):?\s(.*)",
    r"(\S.*)\s*\z",
];

/// The error of a build whose script failed.
pub fn failure(log: &str) -> Error {
    static COMPILED: LazyLock<[Regex; PATTERNS.len()]> =
        LazyLock::new(|| PATTERNS.map(|pattern| Regex::new(&format!("(?m){pattern}")).expect("they are fixed")));
    let found = COMPILED.iter().find_map(|pattern| pattern.captures(log)?.get(1));
    let words: Vec<_> = found.map_or("it printed nothing", |found| found.as_str()).split_whitespace().collect();
    let cause = words.join(" ").replace(" cause: ", ": ");
    Error::build_failed(&cause[..cause.floor_char_boundary(MAX_LENGTH)], log)
}
