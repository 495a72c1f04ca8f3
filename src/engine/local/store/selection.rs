//! The query for each [`Selector`]. Each names its index in `indexes.sql`, so that it fails rather than read all rows.
//!
//! An object of an earlier release may lack what is indexed, and is then always selected.

use crate::engine::Selector;
use crate::error::Result;
use crate::sql::{Arg, args, to_json};
use crate::translate::annotations::stem_label;

const ID: &str = r#"data ->> '$.metadata.annotations."fission-console/id"'"#;
const STEM: &str = r#"data ->> '$.metadata.labels."fission-console/stem"'"#;
const ROLE: &str = r#"data ->> '$.metadata.labels."fission-console/role"'"#;
const MADE_AT: &str = r#"CAST(data ->> '$.metadata.annotations."fission-console/made-at"' AS BIGINT)"#;
const LISTED: &str = "IN (SELECT value FROM json_each($3))";

/// `$1` is the namespace and `$2` the kind. The values returned follow them.
pub fn query(selector: Selector) -> Result<(String, Vec<Arg>)> {
    let rows = |index: &str, condition: &str| {
        format!("SELECT data FROM objects INDEXED BY {index} WHERE namespace = $1 AND kind = $2 AND {condition}")
    };
    let or_lacking = |index, kinds: &str, value: &str, test: &str| {
        let matching = rows(index, &format!("{kinds} AND {value} {test}"));
        format!("SELECT data FROM ({matching}) UNION ALL {}", rows(index, &format!("{kinds} AND {value} IS NULL")))
    };
    Ok(match selector {
        Selector::Id(id) => {
            (or_lacking("objects_by_id", "kind IN ('Function', 'HTTPTrigger', 'TimeTrigger')", ID, "= $3"), args![id])
        }
        Selector::Functions(names) => {
            let condition =
                format!("kind IN ('HTTPTrigger', 'TimeTrigger') AND data ->> '$.spec.functionref.name' {LISTED}");
            (rows("objects_by_function", &condition), args![to_json(&names)?])
        }
        Selector::Stems(stems) => {
            let labels: Vec<_> = stems.iter().map(|stem| stem_label(stem)).collect();
            (or_lacking("objects_by_stem", "kind = 'HTTPTrigger'", STEM, LISTED), args![to_json(&labels)?])
        }
        Selector::Package(name) => (
            rows("objects_by_package", "kind = 'Function' AND data ->> '$.spec.package.packageref.name' = $3"),
            args![name],
        ),
        Selector::Expired(now) => (rows("objects_by_tenant_expiry", "expires_at <= $3"), args![now]),
        Selector::Newest { count, from, now } => {
            let (made_at, name) = from.map_or((i64::MAX as u64, ""), |(at, name)| (at.timestamp_micros() as u64, name));
            let test = format!(
                "<= $3 AND ({MADE_AT} < $3 OR name <= $4) AND (expires_at IS NULL OR expires_at > $5) AND {ROLE} IS NULL
                 ORDER BY {MADE_AT} DESC, name DESC LIMIT $6"
            );
            (or_lacking("objects_by_age", "kind = 'Function'", MADE_AT, &test), args![made_at, name, now, count])
        }
    })
}
