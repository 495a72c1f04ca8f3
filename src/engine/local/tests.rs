use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use async_trait::async_trait;
use chrono::Utc;
use fission_crds::{Archive, Environment, Function, Package, TimeTrigger};
use tempfile::TempDir;
use tokio::sync::mpsc;
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use super::*;
use crate::auth::{Tenant, TenantRecord};
use crate::engine::{ArchiveStore, Listener, ScheduledRun};
use crate::error::{Code, Error, Result};
use crate::model::Resource;
use crate::sql::{Database, args, to_json};
use crate::translate::{Kind, Write, annotations};

async fn open(folder: &TempDir, functions: u32) -> (Engine, Tenant) {
    let profiles = Profiles::with_flags(&[&format!("--quota-functions={functions}")]);
    let engine = assemble(Store::open(folder.path(), profiles).await.unwrap(), None);
    let tenant = Tenant::demo("someone");
    assert_eq!(engine.tenants.admit(&tenant, None).await.unwrap().tenant(), &tenant);
    (engine, tenant)
}

fn function(name: &str) -> Function {
    let mut function = Function { metadata: annotations::managed("", name, None), ..Function::default() };
    function.spec.environment.name = "python-env".into();
    function
}

fn create(name: &str) -> Write {
    Write::Create(function(name).into())
}

async fn delete(engine: &Engine, tenant: &Tenant, name: &str) -> Write {
    Write::delete(Kind::Function, engine.objects.get(tenant, Kind::Function, name).await.unwrap().unwrap().meta())
}

async fn names(engine: &Engine, tenant: &Tenant, kind: Kind) -> Vec<String> {
    engine.objects.list(tenant, kind).await.unwrap().iter().map(|object| object.name().into()).collect()
}

#[tokio::test]
async fn a_change_is_whole_or_absent_and_only_growth_meets_the_quota() {
    let folder = tempfile::tempdir().unwrap();
    let (engine, tenant) = open(&folder, 3).await;
    engine.objects.apply(&tenant, vec![create("b"), create("a")]).await.unwrap();
    assert_eq!(
        engine.objects.apply(&tenant, vec![create("c"), create("a")]).await.unwrap_err().code,
        Code::AlreadyExists
    );
    assert_eq!(
        engine.objects.apply(&tenant, vec![create("c"), create("d")]).await.unwrap_err().code,
        Code::QuotaExceeded
    );
    assert_eq!(names(&engine, &tenant, Kind::Function).await, ["a", "b"]);

    let (lowered, _) = open(&folder, 1).await;
    lowered.objects.apply(&tenant, vec![create("c"), delete(&engine, &tenant, "a").await]).await.unwrap();
    assert_eq!(lowered.objects.apply(&tenant, vec![create("d")]).await.unwrap_err().code, Code::QuotaExceeded);
    assert_eq!(lowered.objects.usage(&tenant).await.unwrap()[&Resource::Functions], 2);
}

#[tokio::test]
async fn an_update_needs_the_version_that_was_read() {
    let folder = tempfile::tempdir().unwrap();
    let (engine, tenant) = open(&folder, 3).await;
    engine.objects.apply(&tenant, vec![create("a")]).await.unwrap();
    let mut read: Function = engine.objects.read(&tenant, "a").await.unwrap().unwrap();
    let now = Utc::now();
    read.spec.function_timeout = Some(5);
    annotations::EXPIRES_AT.set_time(&mut read.metadata, Some(now));
    let update = || vec![Write::Update(read.clone().into())];
    engine.objects.apply(&tenant, update()).await.unwrap();
    assert_eq!(engine.objects.apply(&tenant, update()).await.unwrap_err().code, Code::Conflict);

    let stored: Function = engine.objects.read(&tenant, "a").await.unwrap().unwrap();
    assert_eq!((stored.metadata.generation, stored.metadata.uid), (Some(2), read.metadata.uid));
    assert_eq!(engine.objects.tenants_to_reap(now).await.unwrap(), [tenant]);
    assert_eq!(engine.objects.tenants_to_reap(now - chrono::TimeDelta::seconds(2)).await.unwrap(), []);
}

#[tokio::test]
async fn a_delete_spares_a_later_object_of_the_same_name() {
    let folder = tempfile::tempdir().unwrap();
    let (engine, tenant) = open(&folder, 3).await;
    engine.objects.apply(&tenant, vec![create("a")]).await.unwrap();
    let delete = delete(&engine, &tenant, "a").await;
    engine.objects.apply(&tenant, vec![delete.clone()]).await.unwrap();
    engine.objects.apply(&tenant, vec![create("a")]).await.unwrap();
    assert_eq!(engine.objects.apply(&tenant, vec![delete]).await.unwrap_err().code, Code::Conflict);
    assert_eq!(names(&engine, &tenant, Kind::Function).await, ["a"]);
}

#[tokio::test]
async fn an_environment_goes_with_its_last_function_and_an_archive_with_its_last_package() {
    let folder = tempfile::tempdir().unwrap();
    let (engine, tenant) = open(&folder, 3).await;
    let url = engine.archives.put(&tenant, &b"zip".to_vec().into()).await.unwrap();
    let package = |name| {
        let mut package = Package { metadata: annotations::managed("", name, None), ..Package::default() };
        package.spec.deployment = Some(Archive { url: url.clone(), ..Archive::default() });
        Write::Create(package.into())
    };
    let environment = Environment { metadata: annotations::managed("", "python-env", None), ..Environment::default() };
    let writes = vec![Write::Ensure(environment.into()), create("a"), package("a"), create("b"), package("b")];
    engine.objects.apply(&tenant, writes).await.unwrap();
    assert!(engine.archives.get(&Tenant::demo("another"), &url).await.is_err());
    assert!(engine.archives.get(&tenant, "local://archives/../../engine.db").await.is_err());

    for (name, still_used) in [("a", true), ("b", false)] {
        let writes = vec![
            delete(&engine, &tenant, name).await,
            Write::Retire(Kind::Package, name.into()),
            Write::DeleteIfUnused("python-env".into()),
        ];
        engine.objects.apply(&tenant, writes).await.unwrap();
        assert_eq!(names(&engine, &tenant, Kind::Environment).await.len(), usize::from(still_used));
        assert_eq!(engine.archives.get(&tenant, &url).await.is_ok(), still_used);
    }
}

#[tokio::test]
async fn the_sweep_takes_only_old_archives() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), Profiles::with_flags(&[])).await.unwrap();
    let tenant = Tenant::demo("someone");
    let url = store.archives.put(&tenant, &b"zip".to_vec().into()).await.unwrap();
    for (age, kept) in [(background::ORPHAN_ARCHIVE_AGE, true), (Duration::ZERO, false)] {
        store.objects.sweep_archives(age).await.unwrap();
        assert_eq!(store.archives.get(&tenant, &url).await.is_ok(), kept);
    }
}

/// Sends each event on, and blocks the calls of the trigger `slow` for ever.
struct Events {
    sender: mpsc::UnboundedSender<String>,
    slow_calls: AtomicUsize,
}

#[async_trait]
impl Listener for Events {
    fn object_changed(&self, namespace: &str, _: Kind, _: &str) {
        self.changed(namespace);
    }

    fn changed(&self, _: &str) {}

    fn tenant_changed(&self, _: TenantRecord) {}

    fn tenant_removed(&self, _: &str) {
        self.sender.send("removed".into()).unwrap();
    }

    fn printed(&self, _: &Tenant, _: &crate::engine::Target, _: crate::engine::LateOutput) {}

    fn was_busy(&self, _: &Tenant, _: &crate::engine::Target, _: crate::engine::Busy) {}

    fn may_run_schedules(&self, _: &Tenant) -> bool {
        true
    }

    fn delay_shutdown(&self) -> Option<TaskTrackerToken> {
        Some(TaskTracker::new().token())
    }

    async fn missed(&self, _: &Tenant, trigger: &str, cause: Error) -> Result<()> {
        panic!("{trigger}: {cause}")
    }

    async fn fire(&self, _: &Tenant, trigger: &str) -> Result<()> {
        self.sender.send(trigger.into()).unwrap();
        if trigger == "slow" {
            self.slow_calls.fetch_add(1, SeqCst);
            std::future::pending::<()>().await;
        }
        Ok(())
    }

    async fn target(&self, _: &str, _: &str) -> Result<Option<(Tenant, crate::engine::Target)>> {
        unreachable!("only Fission's pods report")
    }

    async fn identity(&self, _: &str, _: &str) -> Result<Option<crate::engine::FunctionIdentity>> {
        unreachable!("only Fission's pods report")
    }

    async fn ran(&self, _: &Tenant, _: &str, _: ScheduledRun) -> Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn triggers_follow_the_store_and_never_overlap() {
    let folder = tempfile::tempdir().unwrap();
    let (engine, tenant) = open(&folder, 3).await;
    let trigger = |name, cron: &str| {
        let mut trigger = TimeTrigger { metadata: annotations::managed("", name, None), ..TimeTrigger::default() };
        trigger.spec.cron = cron.into();
        Write::Create(trigger.into())
    };
    engine.objects.apply(&tenant, vec![trigger("slow", "* * * * * *"), trigger("idle", "nonsense")]).await.unwrap();
    let (sender, mut events) = mpsc::unbounded_channel();
    let listener = Arc::new(Events { sender, slow_calls: AtomicUsize::new(0) });

    let script = async {
        assert_eq!(events.recv().await.unwrap(), "slow");
        let mut slow: TimeTrigger = engine.objects.read(&tenant, "slow").await.unwrap().unwrap();
        slow.spec.cron = "*/1 * * * * *".into();
        engine.objects.apply(&tenant, vec![Write::Update(slow.into()), trigger("quick", "* * * * * *")]).await.unwrap();
        for _ in 0..2 {
            assert_eq!(events.recv().await.unwrap(), "quick");
        }
        let operator = open(&folder, 3).await.0;
        operator.tenants.close(&tenant).await.unwrap();
        operator.tenants.remove(&tenant).await.unwrap();
        while events.recv().await.unwrap() != "removed" {}
    };
    tokio::select! {
        () = engine.background.run(listener.clone()) => unreachable!(),
        done = tokio::time::timeout(Duration::from_secs(60), script) => done.unwrap(),
    }
    assert_eq!(listener.slow_calls.load(SeqCst), 1);
    assert!(engine.tenants.list().await.unwrap().is_empty());
    assert!(names(&engine, &tenant, Kind::TimeTrigger).await.is_empty());
}

#[tokio::test]
async fn a_trigger_of_the_first_schema_counts_from_the_upgrade() {
    let (folder, tenant) = (tempfile::tempdir().unwrap(), Tenant::demo("someone"));
    let old = Database::sqlite(&folder.path().join(store::FILE), &[include_str!("store/schema.sql")]).await.unwrap();
    let owner = to_json(tenant.owner()).unwrap();
    old.execute("INSERT INTO tenants VALUES ($1, $2, $3, 0, 0)", args![&tenant, tenant.prefix(), owner]).await.unwrap();
    let mut trigger = TimeTrigger { metadata: annotations::managed("", "hourly", None), ..TimeTrigger::default() };
    trigger.spec.cron = "@every 1h".into();
    let sql = "INSERT INTO objects VALUES ($1, 'TimeTrigger', 'hourly', NULL, '', $2)";
    old.execute(sql, args![&tenant, to_json(&trigger).unwrap()]).await.unwrap();

    let before = Utc::now().timestamp();
    let ticks = open(&folder, 1).await.0.background.next_ticks(&tenant, &trigger, 1).await.unwrap();
    assert!((before..=Utc::now().timestamp()).contains(&(ticks[0].timestamp() - 3600)), "{ticks:?}");
}
