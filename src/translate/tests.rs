//! The snapshots are the stored format: a change to one needs a thought for objects that are already stored.

use clap::Parser;
use fission_crds::{Archive, Function};
use serde_json::json;

use super::*;
use crate::code::entrypoint::Entry;
use crate::model::{FunctionChanges, HandlerStyle, Language, Quotas, SourceType};

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    pod_settings: PodSettings,
    #[command(flatten)]
    quotas: Quotas,
}

fn translate<T>(seed: u8, work: impl FnOnce(&Translator) -> T) -> T {
    let flags = ["", "--report-url=http://console:9091", "--runtime-class=gvisor", "--agent-image=console:1"];
    let Flags { pod_settings, quotas } = Flags::parse_from(flags);
    let pod_settings =
        PodSettings { profiles: Some(crate::auth::Profiles::new(quotas)), max_timeout: 900, ..pod_settings };
    let (tenant, now) = (Tenant::demo("myuser@example.com"), "2026-01-02T03:04:05Z".parse().unwrap());
    work(&Translator { pod_settings: &pod_settings, tenant: &tenant, now, seed: [seed; 32] })
}

fn packaged(version: u32) -> Option<PackagedVersion> {
    Some(PackagedVersion {
        version,
        language: Language::Python,
        entrypoint: "main.main".into(),
        handler_style: Some(HandlerStyle::Fission),
        entry: Entry::new("main.py", "main"),
        source_type: SourceType::Code,
        archive_filename: String::new(),
        deployment: Archive { kind: "literal".into(), literal: "UEs=".into(), ..Archive::default() },
        source: None,
        layer: None,
        image: None,
        built_for: None,
        earlier_versions: (1..version).collect(),
        later_uploads: Vec::new(),
    })
}

fn written<T: Stored>(writes: &[Write]) -> Option<T> {
    writes.iter().find_map(|write| match write {
        Write::Create(object) | Write::Update(object) => T::from_object(object.clone()),
        _ => None,
    })
}

fn created(name: &str) -> Vec<Write> {
    let env_vars = serde_json::from_value(json!({"KEY": "hidden"})).ok();
    let changes = FunctionChanges { ttl: Some("2d".parse().ok()), env_vars, ..FunctionChanges::default() };
    translate(1, |to| to.create_function(&name.parse().unwrap(), &changes, packaged(1))).unwrap()
}

fn updated(before: &[Write], changes: FunctionChanges, packaged: Option<PackagedVersion>) -> Vec<Write> {
    translate(2, |to| {
        let function = FunctionView::read(to.tenant, to.pod_settings, written(before).unwrap());
        let config = written(before).and_then(|secret| WorkerConfig::read(&secret));
        to.update_function(&function, &[], config, &changes, packaged).unwrap()
    })
}

#[test]
fn a_suspension_is_added_to_a_ttl_once_however_often_its_end_is_tried() {
    let at = |time: &str| format!("2026-01-02T{time}:05Z").parse().unwrap();
    let mut function: Function = written(&created("hello")).unwrap();
    for (since, now, expires) in [("04:04", "05:04", "04:04"), ("04:04", "05:14", "04:14"), ("07:00", "07:30", "04:44")]
    {
        let write = translate(2, |to| {
            let view = FunctionView::read(to.tenant, to.pod_settings, function.clone());
            Translator { now: at(now), ..*to }.extend_ttl(&view, at(since))
        });
        function = written(write.as_slice()).unwrap();
        let end = annotations::EXPIRES_AT.get(&function.metadata).unwrap();
        assert!(end.starts_with(&format!("2026-01-04T{expires}:0")), "{end}");
    }
}

#[test]
fn a_new_function() {
    let writes = created("hello");
    assert!(!serde_json::to_string(&written::<Function>(&writes)).unwrap().contains("hidden"));
    insta::assert_json_snapshot!(writes);
}

#[test]
fn new_code_and_another_size() {
    let changes = FunctionChanges { memory_mb: Some(512), ttl: Some(None), ..FunctionChanges::default() };
    let writes = updated(&created("hello"), changes, packaged(2));
    let config = WorkerConfig::read(&written(&writes).unwrap()).unwrap();
    assert_eq!(config.env.as_map()["KEY"], "hidden");
    insta::assert_json_snapshot!(writes);
}

#[test]
fn a_change_that_workers_cannot_see_keeps_the_revision() {
    let writes = updated(&created("hello"), FunctionChanges { public: Some(true), ..FunctionChanges::default() }, None);
    assert!(matches!(writes[..], [Write::Ensure(_), Write::Update(Object::Function(_))]));
}

#[test]
fn a_version_that_was_stored_without_a_style_gets_the_one_that_it_ran_in() {
    let with = |style, version| packaged(version).map(|packaged| PackagedVersion { handler_style: style, ..packaged });
    let style = |writes: &[Write]| WorkerConfig::read(&written(writes).unwrap()).unwrap().handler_style;
    let name = "hello".parse().unwrap();
    let event = with(Some(HandlerStyle::Event), 1);
    let mut writes = translate(1, |to| to.create_function(&name, &FunctionChanges::default(), event)).unwrap();
    for (stored, expected) in [
        (None, HandlerStyle::Event),
        (Some(HandlerStyle::App), HandlerStyle::App),
        (Some(HandlerStyle::Fission), HandlerStyle::Fission),
        (None, HandlerStyle::Event),
    ] {
        writes = updated(&writes, FunctionChanges::default(), with(stored, 2));
        assert_eq!(style(&writes), expected);
    }
}

#[test]
fn a_long_name_gives_names_that_fit() {
    for write in updated(&created(&"a".repeat(57)), FunctionChanges::default(), packaged(2)) {
        if let Write::Create(object) = write {
            assert_eq!(object.name().len(), 63);
        }
    }
}

#[test]
fn a_foreign_function_keeps_what_we_do_not_know() {
    let function: Function = serde_json::from_value(json!({
        "apiVersion": "fission.io/v1", "kind": "Function", "metadata": {"name": "theirs", "uid": "1"},
        "spec": {"environment": {"name": "py"}, "package": {"packageref": {"name": "p"}}, "idletimeout": 7, "secrets": null},
    }))
    .unwrap();
    let changes = FunctionChanges { timeout: Some(5), entrypoint: Some("a.b".into()), ..FunctionChanges::default() };
    let writes = updated(&[Write::Create(function.into())], changes, None);
    let spec = serde_json::to_value(written::<Function>(&writes).unwrap().spec).unwrap();
    assert_eq!(writes.len(), 1);
    assert_eq!(
        [&spec["idletimeout"], &spec["functionTimeout"], &spec["package"]["functionName"]],
        [&json!(7), &json!(5), &json!("a.b")]
    );
}

#[test]
fn a_deleted_function() {
    insta::assert_json_snapshot!(translate(2, |to| {
        let function = FunctionView::read(to.tenant, to.pod_settings, written(&created("hello")).unwrap());
        assert_eq!(prefix_of(function.id), to.tenant.prefix());
        to.delete_function(&function, std::iter::empty())
    }));
}

#[test]
fn routes() {
    insta::assert_json_snapshot!([None, Some("api/{id}"), Some("/files/*")].map(|route| {
        let changes = RouteChanges { route: route.map(|route| route.parse().unwrap()), ..RouteChanges::default() };
        translate(1, |to| to.new_route("hello", HandlerStyle::Fission, &changes))
    }));
}

#[test]
fn a_timer_paused_and_resumed() {
    translate(1, |to| {
        let changes = TimerChanges {
            function: Some("hello".into()),
            cron: "0 9 * * 7".parse().ok(),
            subpath: "x".parse().ok(),
            ..TimerChanges::default()
        };
        let switch = |timer, on| {
            to.change_timer(
                &TimerView::read(to.tenant, timer),
                &TimerChanges { enabled: Some(on), ..TimerChanges::default() },
            )
        };
        let timer = to.new_timer(&"weekly".parse().unwrap(), &changes);
        let paused = switch(timer.clone(), false);
        assert_eq!(switch(paused.clone(), true), timer);
        insta::assert_json_snapshot!([timer, paused]);
    });
}
