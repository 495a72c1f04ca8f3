//! Background work goes on past a tenant for which it fails.

use sqlx::{Connection, SqliteConnection};

use super::*;

async fn open(server: &Server, file: &str) -> SqliteConnection {
    SqliteConnection::connect(&format!("sqlite:{}", server.data_dir().join(file).display())).await.unwrap()
}

#[test]
async fn one_tenants_damage_does_not_stop_the_sweep_or_the_check() {
    needs!(OwnServer, LocalEngine);
    let mut server = Server::builder().with_admin().start().await;
    let mut users = [server.user(), server.user(), server.user(), server.user()];
    users.sort_by_key(Client::namespace);
    for user in &users {
        user.create("f", Python, &says("hello")).await;
    }
    server.kill();
    let (mut engine, mut records) = (open(&server, "engine.db").await, open(&server, "records.db").await);
    let [bad_row, bad_function, deleted, unrecorded] = users.each_ref().map(Client::namespace);
    for (sql, namespace) in [
        ("UPDATE tenants SET owner = '5' WHERE namespace = $1", &bad_row),
        (r#"UPDATE objects SET data = '{"metadata": 5}' WHERE namespace = $1 AND kind = 'Function'"#, &bad_function),
        ("DELETE FROM objects WHERE namespace = $1", &deleted),
    ] {
        sqlx::query(sql).bind(namespace).execute(&mut engine).await.unwrap();
    }
    sqlx::query("DELETE FROM versions WHERE namespace = $1").bind(&unrecorded).execute(&mut records).await.unwrap();
    sqlx::query("UPDATE functions SET created_at = 0").execute(&mut records).await.unwrap();
    engine.close().await.unwrap();
    server.restart().await;

    let is_swept = async || {
        let left = sqlx::query("SELECT 1 FROM versions WHERE namespace = $1").bind(&deleted);
        left.fetch_optional(&mut records).await.unwrap().is_none().then_some(())
    };
    eventually("the deleted function's records are gone", is_swept).await;
    let faults = crate::v1::column(&server.admin(), "/v1/admin/faults", "namespace").await;
    assert_eq!(faults, [bad_function, unrecorded]);
}
