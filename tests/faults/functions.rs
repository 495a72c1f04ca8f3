//! Functions that flood the server while a neighbour is served. `sandbox::limits` has the limits that they hit.

use std::cell::Cell;

use super::*;

const FLOOD: &str = r#"
def main(event):
    while event == "print": print("x" * 65536)
    return bytes(1 << 30)
"#;

#[test]
async fn a_gigabyte_answer_and_endless_printing_leave_the_server_small_and_a_neighbour_served() {
    needs!(OwnServer, LocalEngine);
    let server = Server::builder().start().await;
    let (user, neighbour) = (server.user(), server.user());
    user.create_with("answer", Python, FLOOD, json!({"memory_mb": 2048, "timeout": 280})).await;
    user.create_with("print", Python, FLOOD, json!({"timeout": 3})).await;
    neighbour.create("hello", Python, &says("hello")).await;
    neighbour.output("hello").await;
    let before = server.memory_mb("VmHWM");

    let is_over = Cell::new(false);
    let floods = async {
        let printing = user.post("functions/print/invoke").json(json!("print")).into_future();
        let (answer, printed) = tokio::join!(user.post("functions/answer/invoke").into_future(), printing);
        assert_eq!(answer.json()["error"], "the response is over the limit of 32 MB");
        printed.expect_error(502, "timed out");
        is_over.set(true);
    };
    let calls = async {
        while !is_over.get() {
            assert_eq!(neighbour.output("hello").await, "hello");
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    };
    tokio::join!(floods, calls);
    let after = server.memory_mb("VmHWM");
    assert!(after < before + 40, "it was {before} MB, and is {after} MB");
}
