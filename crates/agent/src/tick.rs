//! A call from Fission's timer, which may repeat a tick or queue many. The server says whether to run it.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use fission_console_supervisor::Call;
use futures_util::TryStreamExt;
use tokio::sync::oneshot;

use crate::function::Function;
use crate::report::Run;
use crate::reporter::Reporter;
use crate::request::{self, Answer};

/// Always answers 200, since the timer would send the tick again after a 404.
pub async fn serve(function: Arc<Function>, reporter: Arc<Reporter>, trigger: String, mut call: Call) -> Answer {
    let started_at_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as f64;
    if !reporter.may_run(&trigger, started_at_ms).await {
        return request::text(200, "skipped: the tick is repeated, or overlaps a call");
    }
    call.set_id_header();
    let busy_before = function.busy.micros();
    let (id, progress, arrived, (ends, over)) = (call.id, call.progress.clone(), Instant::now(), oneshot::channel());
    let answered = async {
        let response = function.call(call, ends).await?;
        response.body.try_for_each(async |_| Ok(())).await.map(|()| response.status)
    };
    let (status, ended) = (answered.await, Instant::now());
    over.await.ok();
    let mut report = progress.lock();
    report.is_recorded = true;
    reporter.ran(&Run {
        id: id.to_string(),
        trigger,
        started_at_ms,
        duration_ms: (ended - report.started.unwrap_or(arrived)).as_secs_f64() * 1000.0,
        cold: report.cold,
        error: status.as_ref().err().or(report.error.as_ref()).map(Into::into),
        status: status.ok(),
        logs: report.log.text(),
        busy: function.busy.since(busy_before).encode(),
    });
    request::text(200, "done")
}
