//! What the operator does to tenants: read them, set their quotas, suspend them and delete them.

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::Arc;

use chrono::{DateTime, SubsecRound, Utc};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::catalog::{Catalog, Part};
use super::catalog_reader::CatalogReader;
use super::catalog_writer::CatalogWriter;
use super::tenants::{QuotaUse, Tenants};
use crate::auth::{self, IdentityKind, Profile, Stand, Suspension, Tenant, TenantRecord, TenantStore};
use crate::error::{Error, Result};
use crate::model::{Amount, Quota, Resource};
use crate::records::{Action, Change, Page, Records, Subject};
use crate::translate::{FunctionView, Translator, Write};

const MAX_REASON: usize = 500;
const PARALLEL_READS: usize = 8;

pub struct Admin {
    store: Arc<dyn TenantStore>,
    reader: Arc<CatalogReader>,
    writer: Arc<CatalogWriter>,
    tenants: Arc<Tenants>,
    records: Records,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TenantDetails {
    pub namespace: String,
    pub kind: IdentityKind,
    /// The highest that has signed in to it.
    pub stand: Option<String>,
    /// That of its latest JWT. A demo login is a secret, and is never stored.
    pub email: Option<String>,
    pub created_at: DateTime<Utc>,
    /// Up to three minutes behind.
    pub last_seen: DateTime<Utc>,
    pub state: TenantState,
    pub suspension: Option<Suspension>,
    /// In a list it is `null`, and `quotas` is empty, if the tenant's use cannot be read, as while its namespace is made.
    pub functions: Option<u64>,
    pub quotas: BTreeMap<String, QuotaUse>,
    /// The limits that the operator has set for this tenant.
    pub own_quotas: BTreeMap<String, Amount>,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TenantState {
    Active,
    Suspended,
}

/// What is absent stays as it is.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct TenantChanges {
    /// By a quota's name, such as `functions`, `limits.memory` or `stored_bytes`. `null` returns one to the default.
    #[serde(default)]
    #[schema(required = false, value_type = BTreeMap<String, NewLimit>)]
    pub quotas: BTreeMap<String, Option<Amount>>,
    /// The reason, which its owner will see. `null` ends the suspension.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, max_length = 500)]
    pub suspended: Option<Option<String>>,
}

/// A limit, or `null` for the default.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes `TenantChanges::quotas`")]
struct NewLimit(Option<Amount>);

fn present<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(input).map(Some)
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TenantDeleted {
    pub namespace: String,
    /// How many it had.
    pub functions: usize,
}

impl Admin {
    pub(super) fn new(
        store: Arc<dyn TenantStore>,
        reader: Arc<CatalogReader>,
        writer: Arc<CatalogWriter>,
        tenants: Arc<Tenants>,
        records: Records,
    ) -> Self {
        Self { store, reader, writer, tenants, records }
    }

    /// By namespace, from the last. An `email` matches in any letter case.
    pub async fn list(&self, email: Option<&str>, page: Page) -> Result<Vec<TenantDetails>> {
        let before = page.before.as_deref().map(auth::namespace_named).transpose()?;
        let mut records = self.store.list().await?;
        records.retain(|record| {
            let own = record.profile.email.as_deref().unwrap_or_default();
            email.is_none_or(|email| own.to_lowercase() == email.to_lowercase())
                && before.as_deref().is_none_or(|before| record.tenant().namespace() < before)
        });
        records.sort_by(|a, b| b.tenant().namespace().cmp(a.tenant().namespace()));
        records.truncate(page.limit as usize);
        // One tenant whose use cannot be read must not hide the others. The cause has been logged.
        let listed = |record: TenantRecord| async move {
            let quotas = self.tenants.quotas_in_use(record.tenant()).await.unwrap_or_default();
            Self::describe(&record, quotas)
        };
        Ok(stream::iter(records).map(listed).buffered(PARALLEL_READS).collect().await)
    }

    pub async fn get(&self, namespace: &str) -> Result<TenantDetails> {
        self.details(self.find(namespace).await?).await
    }

    /// It can be repeated, and then finishes what an interrupted one left.
    pub async fn change(
        &self,
        namespace: &str,
        TenantChanges { quotas, suspended }: TenantChanges,
    ) -> Result<TenantDetails> {
        let read = |(name, amount): (&String, &Option<Amount>)| {
            let quota: Quota = name.parse()?;
            Ok((quota, amount.as_ref().map(|amount| quota.read(amount)).transpose()?))
        };
        let limits = quotas.iter().map(read).collect::<Result<Vec<_>>>()?;
        let reason = suspended.map(|reason| reason.as_deref().map(check_reason).transpose()).transpose()?;
        let quota_names = limits.iter().map(|(quota, _)| format!("quotas.{}", quota.short_name()));
        let fields: Vec<_> = quota_names.chain(reason.as_ref().map(|_| "suspended".into())).collect();
        if fields.is_empty() {
            return Err(Error::invalid("quotas or suspended is required"));
        }
        let old = self.find(namespace).await?;
        let (tenant, now) = (old.tenant(), Utc::now().trunc_subsecs(0));
        let edit = |profile: &mut Profile| {
            limits.iter().for_each(|(quota, limit)| profile.quotas.set(*quota, *limit));
            if let Some(reason) = reason.clone() {
                let since = profile.suspension.as_ref().map_or(now, |earlier| earlier.since);
                profile.suspension = reason.map(|reason| Suspension { reason, since });
            }
        };
        // Before the suspension ends, or the reaper could come first.
        if let Some(Suspension { since, .. }) = old.profile.suspension.as_ref().filter(|_| reason == Some(None)) {
            self.change_functions(tenant, |translator, function| translator.extend_ttl(function, *since)).await?;
        }
        let change = Change { fields, ..Change::new(Action::Update, Subject::Tenant, tenant.namespace()) };
        let new = self.records.audited(tenant, vec![change], self.store.edit_profile(tenant, &edit)).await?;
        if !limits.is_empty() {
            self.change_functions(tenant, |translator, function| translator.fit_to_quota(function)).await?;
        }
        self.details(new).await
    }

    /// Also for a tenant that an interrupted delete has closed.
    pub async fn delete(&self, namespace: &str) -> Result<TenantDeleted> {
        let (namespace, closed) = (auth::namespace_named(namespace)?, self.store.list_closed().await?);
        let closed = closed.into_iter().map(|(tenant, _)| tenant).find(|tenant| tenant.namespace() == namespace);
        let tenant = match &closed {
            Some(tenant) => tenant.clone(),
            None => self.find(&namespace).await?.tenant().clone(),
        };
        let functions = self.reader.count_functions(&tenant).await?;
        match closed {
            Some(_) => self.store.close(&tenant).await?,
            None => self.tenants.close(&tenant).await?,
        }
        self.tenants.finish_removal(&tenant).await.map_err(|error| {
            let message = format!("{namespace} is closed, and the server will finish deleting it: {error}");
            Error::new(error.code, message)
        })?;
        Ok(TenantDeleted { namespace, functions })
    }

    /// Lets schedules and jobs run after a restore. Returns whether they were paused.
    pub async fn resume(&self) -> Result<bool> {
        let was_paused = self.records.resume().await?;
        tracing::info!(actor = "operator", was_paused, "resumed schedules and jobs");
        Ok(was_paused)
    }

    async fn find(&self, named: &str) -> Result<TenantRecord> {
        let namespace = auth::namespace_named(named)?;
        let found = self.store.find(auth::prefix_of(&namespace).unwrap_or_default()).await?;
        found.filter(|record| record.tenant().namespace() == namespace).ok_or_else(|| Error::not_found("tenant", named))
    }

    async fn details(&self, record: TenantRecord) -> Result<TenantDetails> {
        Ok(Self::describe(&record, self.tenants.quotas_in_use(record.tenant()).await?))
    }

    fn describe(record: &TenantRecord, quotas: BTreeMap<String, QuotaUse>) -> TenantDetails {
        let (tenant, Profile { email, quotas: own, suspension, .. }) = (record.tenant(), record.profile.clone());
        let own_limit = |quota: Quota| Some((quota.as_str().into(), quota.amount(own.get(quota)?)));
        TenantDetails {
            namespace: tenant.namespace().into(),
            kind: tenant.owner().kind,
            stand: record.stand.map(Stand::as_str).map(Into::into),
            email,
            created_at: record.created_at.trunc_subsecs(0),
            last_seen: record.last_seen.trunc_subsecs(0),
            state: if suspension.is_some() { TenantState::Suspended } else { TenantState::Active },
            suspension,
            functions: quotas.get(Resource::Functions.as_str()).map(|quota| match quota.used {
                Amount::Count(count) => count,
                Amount::Quantity(_) => unreachable!("functions are counted"),
            }),
            quotas,
            own_quotas: Quota::all().filter_map(own_limit).collect(),
        }
    }

    /// Makes the write, if any, that `decide` has for each function.
    async fn change_functions(
        &self,
        tenant: &Tenant,
        decide: impl Fn(&Translator, &FunctionView) -> Option<Write>,
    ) -> Result<()> {
        let translator = self.writer.translator(tenant);
        for function in
            self.reader.catalog(tenant).await?.functions.iter().filter(|it| decide(&translator, it).is_some())
        {
            let plan = |catalog: Catalog| {
                let now = catalog.function(&function.id.to_string()).ok();
                ready(Ok((Vec::from_iter(now.and_then(|now| decide(&translator, now))), ())))
            };
            self.writer.change(tenant, &[Part::Function(function.name.clone())], None, plan).await?;
        }
        Ok(())
    }
}

fn check_reason(reason: &str) -> Result<String> {
    match reason.trim() {
        "" => Err(Error::invalid("suspended needs a reason, which the owner will see; null ends a suspension")),
        long if long.chars().count() > MAX_REASON => {
            Err(Error::invalid(format!("suspended is longer than {MAX_REASON} characters")))
        }
        reason => Ok(reason.into()),
    }
}
