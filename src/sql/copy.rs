//! Copying a whole database into another that has the same schema. One of the two is SQLite, which lists the tables.

use futures_util::TryStreamExt;
use sqlx::any::{AnyRow, AnyTypeInfoKind};
use sqlx::{AssertSqlSafe, Row as _, SqlSafeStr, ValueRef};

use super::{Arg, Database, ROWS_PER_STATEMENT, Transaction, args, failure::classify, placeholders};
use crate::error::Result;

impl Database {
    /// Replaces all rows with those of `source`, in one transaction.
    pub async fn replace_with(&self, source: &mut Transaction) -> Result<()> {
        let mut target = self.begin("schema").await?;
        let sqlite = if self.is_shared() { &mut *source } else { &mut target };
        // In the order of their creation, so that a row comes after the one that it refers to.
        let sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name <> 'migrations' ORDER BY rowid";
        for (table,) in sqlite.all::<(String,)>(sql, args![]).await? {
            target.execute(AssertSqlSafe(format!("DELETE FROM {table}")), args![]).await?;
            let select = AssertSqlSafe(format!("SELECT * FROM {table}")).into_sql_str();
            let mut chunks = source.session.rows(select, args![]).try_chunks(ROWS_PER_STATEMENT);
            while let Some(rows) = chunks.try_next().await.map_err(|failed| classify(failed.1))? {
                let insert = format!("INSERT INTO {table} VALUES {}", placeholders(rows.len(), rows[0].len()));
                let values = rows.iter().flat_map(|row| (0..row.len()).map(move |column| value(row, column)));
                let values = values.collect::<sqlx::Result<_>>().map_err(classify)?;
                target.execute(AssertSqlSafe(insert), values).await?;
            }
        }
        target.commit().await
    }
}

/// Every column is text or bytes, which are never NULL, or a whole number.
fn value(row: &AnyRow, column: usize) -> sqlx::Result<Arg> {
    Ok(match row.try_get_raw(column)?.type_info().kind() {
        AnyTypeInfoKind::Text => row.try_get::<String, _>(column)?.as_str().into(),
        AnyTypeInfoKind::Blob => Arg::Bytes(row.try_get(column)?),
        _ => Arg::Number(row.try_get(column)?),
    })
}
