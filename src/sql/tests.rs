use std::os::unix::fs::PermissionsExt;

use super::*;

const STEPS: Migrations = &["CREATE TABLE notes (text TEXT)", "ALTER TABLE notes ADD COLUMN size BIGINT"];

#[tokio::test]
async fn an_older_schema_is_upgraded_and_a_newer_one_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("odd ?#% имя.db");
    let old = Database::sqlite(&path, &STEPS[..1]).await.unwrap();
    old.execute("INSERT INTO notes VALUES ($1)", args!["kept"]).await.unwrap();

    let new = Database::sqlite(&path, STEPS).await.unwrap();
    let rows: Vec<(String, Option<i64>)> = new.all("SELECT text, size FROM notes", args![]).await.unwrap();
    assert_eq!(rows, [("kept".into(), None)]);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let refusal = Database::sqlite(&path, &STEPS[..1]).await.err().unwrap();
    assert!(format!("{refusal:#}").contains("schema version 2"), "{refusal:#}");
}

#[tokio::test]
async fn a_full_database_says_so_and_recovers() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::sqlite(&folder.path().join("small.db"), STEPS).await.unwrap();
    let insert = async || {
        let mut transaction = database.begin("notes").await?;
        transaction.execute("INSERT INTO notes (text) VALUES ($1)", args!["x".repeat(1 << 20)]).await?;
        transaction.commit().await
    };
    database.execute("PRAGMA max_page_count = 20", args![]).await.unwrap();
    assert_eq!(insert().await.unwrap_err().code, Code::StorageFull);
    database.execute("PRAGMA max_page_count = 2000", args![]).await.unwrap();
    insert().await.unwrap();
}
