//! A call in a batch fares as it would alone, whatever the others do.

use std::fs;

use futures_util::future::join_all;

use super::*;

/// Each notes that it ran, in a file that outlives its process; prints; and then does as it is told.
const HANDLERS: [(Language, &str); 2] = [
    (
        Language::Python,
        r#"import os, sys, time
os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
def main(event, context):
    n, act, folder = event["n"], event["act"], event["folder"]
    with open(folder + "/ran", "a") as ran: ran.write(f"{n} ")
    os.write(2, f"log {n}".encode())
    while act == "wait" and not os.path.exists(folder + "/go"): time.sleep(0.005)
    if act == "crash": os._exit(3)
    if act == "quit": sys.exit(3)
    if act == "fork" and os.fork() == 0: return "from the child"
    if act == "header": return "", 200, {"x-a": "\ud83d"}
    if act == "garble": os.write(3, b"\0\0\0\1\0\0\0\0?")
    return str(n)"#,
    ),
    (
        Language::Nodejs,
        r#"const fs = require("node:fs");
exports.main = ({ n, act, folder }) => {
  fs.appendFileSync(`${folder}/ran`, `${n} `);
  fs.writeSync(2, `log ${n}`);
  while (act === "wait" && !fs.existsSync(`${folder}/go`));
  if (act === "crash") process.exit(3);
  if (act === "quit") process.nextTick(() => process.exit(3));
  if (act === "timer") setTimeout(() => {}, 1);
  if (act === "header") return { status: 200, headers: { "x-a": "\ud83d" } };
  if (act === "garble") fs.writeSync(3, "\0\0\0\x01\0\0\0\0?");
  return String(n);
};"#,
    ),
];
const CALLS: usize = 10;
/// The call that acts, in the middle of its batch.
const ODD_ONE: usize = 4;

impl Rig {
    /// With one warm worker, whose calls count as trivial however busy this machine is.
    async fn for_batches(pods: u32, (language, code): (Language, &'static str)) -> Self {
        let rig = Self::start(&format!("--sandbox off --quota-pods {pods}"), language, code).await;
        for _ in 0..20 {
            rig.numbered(0, "").await.unwrap();
        }
        fs::remove_file(rig.data.path().join("ran")).unwrap();
        rig.runner.pool.assume_trivial(Tenant::demo("a").namespace(), "f");
        rig
    }

    async fn numbered(&self, n: usize, act: &str) -> Result<Run> {
        self.send("a", "f", json!({"n": n, "act": act, "folder": self.data.path()})).await
    }

    /// The first takes the idle worker, and the others queue, to go as one batch.
    async fn burst(&self, act: &str) -> Vec<Result<Run>> {
        join_all((0..CALLS).map(|n| self.numbered(n, if n == ODD_ONE { act } else { "" }))).await
    }

    /// How often each call has run.
    fn runs(&self) -> [usize; CALLS] {
        let ran = fs::read_to_string(self.data.path().join("ran")).unwrap_or_default();
        std::array::from_fn(|n| ran.split(' ').filter(|noted| *noted == n.to_string()).count())
    }
}

fn is_own(n: usize, run: &Result<Run>) -> bool {
    matches!(run, Ok(Run { outcome: Outcome::Answered(response), logs, .. })
        if response.body == n.to_string() && *logs == format!("log {n}"))
}

fn assert_own(runs: &[Result<Run>], except: Option<usize>) {
    let wrong: Vec<_> = runs.iter().enumerate().filter(|(n, run)| Some(*n) != except && !is_own(*n, run)).collect();
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[tokio::test]
async fn each_call_runs_once_and_has_its_own_answer_and_log() {
    for handler in HANDLERS {
        let rig = Rig::for_batches(1, handler).await;
        // With a timer, Node turns to its event loop, and drops this batch and later ones.
        for (round, act) in (1..).zip(["", "fork", "timer", ""]) {
            assert_own(&rig.burst(act).await, None);
            assert_eq!(rig.runs(), [round; CALLS]);
            tokio::time::sleep(Duration::from_millis(110)).await;
            rig.runner.pool.assume_trivial(Tenant::demo("a").namespace(), "f");
        }
    }
}

#[tokio::test]
async fn calls_behind_a_slow_one_go_to_another_worker() {
    for handler in HANDLERS {
        let rig = Rig::for_batches(2, handler).await;
        let release = async {
            while rig.runs().contains(&0) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            fs::write(rig.data.path().join("go"), "").unwrap();
        };
        let both = async { tokio::join!(rig.burst("wait"), release) };
        let (runs, ()) = tokio::time::timeout(Duration::from_secs(60), both).await.expect("they were held up");
        assert_own(&runs, None);
        // The slow one's worker is still in step.
        assert_own(&rig.burst("").await, None);
        assert_eq!(rig.runs(), [2; CALLS]);
    }
}

#[tokio::test]
async fn a_crash_or_a_bad_answer_fails_no_other_call() {
    for handler in HANDLERS {
        for act in ["crash", "quit", "header"] {
            let rig = Rig::for_batches(1, handler).await;
            let runs = rig.burst(act).await;
            assert_own(&runs, Some(ODD_ONE));
            let had_answered = (handler.0, act) == (Language::Nodejs, "quit");
            assert_eq!(is_own(ODD_ONE, &runs[ODD_ONE]), had_answered, "{:?}", runs[ODD_ONE]);
            assert_eq!(rig.runs(), [1; CALLS]);
        }
    }
}

#[tokio::test]
async fn after_an_unreadable_answer_no_call_runs_twice_or_gets_anothers_answer() {
    for handler in HANDLERS {
        let rig = Rig::for_batches(1, handler).await;
        let runs = rig.burst("garble").await;
        assert_own(&runs[..ODD_ONE], None);
        assert!(matches!(runs[ODD_ONE], Ok(Run { outcome: Outcome::Failed(_), .. })), "{:?}", runs[ODD_ONE]);
        assert!((ODD_ONE + 1..CALLS).all(|n| runs[n].is_err() || is_own(n, &runs[n])), "{runs:?}");
        assert!(rig.runs().iter().all(|count| *count <= 1), "{:?}", rig.runs());
    }
}
