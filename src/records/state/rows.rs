//! What the queries of state share.

use std::collections::BTreeSet;

use crate::error::Result;
use crate::model::StateKey;
use crate::sql::{Arg, Transaction, args};

/// What a key takes beside its own bytes and its value's, so that the quota also bounds the number of keys.
const ROW_BYTES: u64 = 128;

/// What a row takes of its tenant's quota.
pub fn charge(key: &[u8], value_size: u64) -> i64 {
    (key.len() as u64 + value_size + ROW_BYTES) as i64
}

pub async fn add_to_total(transaction: &mut Transaction, namespace: &str, bytes: i64) -> Result<()> {
    if bytes != 0 {
        let sql = "UPDATE state_totals SET charged_bytes = charged_bytes + $2 WHERE namespace = $1";
        transaction.execute(sql, args![namespace, bytes]).await?;
    }
    Ok(())
}

pub fn distinct<'a>(keys: impl Iterator<Item = &'a StateKey>) -> Vec<&'a [u8]> {
    keys.map(StateKey::as_bytes).collect::<BTreeSet<_>>().into_iter().collect()
}

/// A condition for the rows of these keys, and its values. `values` come first, and begin with the namespace.
pub fn of_keys(mut values: Vec<Arg>, keys: &[impl AsRef<[u8]>]) -> (String, Vec<Arg>) {
    let numbers: Vec<_> = (1..=keys.len()).map(|number| format!("${}", values.len() + number)).collect();
    values.extend(keys.iter().map(|key| Arg::from(key.as_ref())));
    (format!("namespace = $1 AND key IN ({})", numbers.join(", ")), values)
}
