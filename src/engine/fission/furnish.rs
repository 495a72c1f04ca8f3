//! What a tenant's namespace holds before any function: rights, limits and a network policy.

use futures_util::future::try_join_all;
use k8s_openapi::api::core::v1::{LimitRange, Namespace, ResourceQuota, ServiceAccount};
use k8s_openapi::api::{discovery::v1::EndpointSlice, networking::v1::NetworkPolicy, rbac::v1::RoleBinding};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::build::RELAY_PORTS;
use super::quota::{PodSize, SIDECAR};
use super::{FissionEngine, Tenancy, api};
use crate::error::Result;
use crate::model::{PRIVATE_V4, PRIVATE_V6, Resource};
use crate::translate::annotations::{self, FURNISHED};

/// The name of each of these objects.
pub const NAME: &str = annotations::MANAGER;
const SIDECAR_ACCOUNTS: [&str; 2] = ["fission-fetcher", "fission-builder"];

/// The parts that are the same for every tenant.
#[derive(serde::Serialize)]
pub struct Furnishings {
    pod_security: String,
    quota: Value,
    limits: Value,
    network: Value,
}

/// Changes when a setting does. An object notes the digest of what it was made with.
pub fn digest(contents: &impl serde::Serialize) -> String {
    hex::encode(&Sha256::digest(json!(contents).to_string())[..8])
}

impl FissionEngine {
    pub(super) async fn furnishings(&self) -> Result<Furnishings> {
        let hard: Map<_, _> = Resource::ALL
            .into_iter()
            .map(|resource| (resource.as_str().into(), resource.quantity(self.quotas.limit(resource)).into()))
            .collect();
        // Fission's fetcher sets no limits, and a quota on limits refuses every pod that lacks them.
        let PodSize { requests, limits } = SIDECAR;
        let defaults = json!({"type": "Container", "default": limits.to_json(), "defaultRequest": requests.to_json()});
        let api_server = self.cluster.of::<EndpointSlice>("default").get("kubernetes").await?;
        Ok(Furnishings {
            pod_security: self.settings.pod_security.clone(),
            quota: json!({"hard": hard}),
            limits: json!({"limits": [defaults]}),
            network: self.network_policy(api_server),
        })
    }

    pub(super) async fn furnish(&self, namespace: &str, furnishings: &Furnishings) -> Result<()> {
        self.grant_ourselves(namespace).await?;
        let spec = |spec: &Value| json!({"spec": spec});
        let mut writes = vec![
            self.piece::<ResourceQuota>(namespace, NAME, spec(&furnishings.quota)),
            self.piece::<LimitRange>(namespace, NAME, spec(&furnishings.limits)),
            self.piece::<NetworkPolicy>(namespace, NAME, spec(&furnishings.network)),
        ];
        if self.settings.tenancy == Tenancy::External {
            let binding = binding(&self.settings.sidecar_role, namespace, &SIDECAR_ACCOUNTS);
            writes.push(self.piece::<RoleBinding>(namespace, &self.settings.sidecar_role, binding));
            writes.extend(SIDECAR_ACCOUNTS.map(|name| self.piece::<ServiceAccount>(namespace, name, json!({}))));
        }
        try_join_all(writes.iter().map(|(objects, object)| self.put_when_allowed(objects, object))).await?;
        let done = json!({
            "labels": {"pod-security.kubernetes.io/enforce": furnishings.pod_security},
            "annotations": {FURNISHED.0: digest(furnishings)},
        });
        self.cluster.all::<Namespace>().mark(namespace, done).await?;
        Ok(())
    }

    /// Binds the role that all our other writes in the namespace rest on, and waits until it counts.
    pub(super) async fn grant_ourselves(&self, namespace: &str) -> Result<()> {
        let settings = &self.settings;
        let binding = binding(&settings.tenant_role, &settings.console_namespace, &[&settings.service_account]);
        let (bindings, binding) = self.piece::<RoleBinding>(namespace, &settings.tenant_role, binding);
        let mut patience = self.patience();
        // Parallel first requests race to create it.
        while let Err(error) = bindings.put(binding.clone()).await {
            if api::code(&error) != Some(409) || !patience.wait().await {
                return Err(error.into());
            }
        }
        while let Err(error) = self.cluster.of::<LimitRange>(namespace).meta(NAME).await {
            if api::code(&error) != Some(403) || !patience.wait().await {
                return Err(error.into());
            }
        }
        Ok(())
    }

    /// Each API server learns of a new RoleBinding in its own time, and parallel first requests race.
    async fn put_when_allowed(&self, objects: &api::Objects, object: &Value) -> Result<()> {
        let mut patience = self.patience();
        loop {
            match objects.put(object.clone()).await {
                Err(error) if matches!(api::code(&error), Some(403 | 409)) && patience.wait().await => {}
                put => return Ok(put?),
            }
        }
    }

    fn piece<K: kube::Resource<DynamicType = ()>>(
        &self,
        namespace: &str,
        name: &str,
        mut body: Value,
    ) -> (api::Objects, Value) {
        body["apiVersion"] = K::api_version(&()).into();
        body["kind"] = K::kind(&()).into();
        body["metadata"] = json!(annotations::managed(namespace, name, None));
        (self.cluster.of::<K>(namespace), body)
    }

    /// In: Fission's components. Out: DNS, the API server (for the fetcher), Fission's storage, our report and relay
    /// ports, public addresses, and the operator's exceptions.
    fn network_policy(&self, api_server: Option<EndpointSlice>) -> Value {
        let settings = &self.settings;
        let pods = |namespace: &str, label: &str, values: &[&str]| {
            json!([{
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
                "podSelector": {"matchExpressions": [{"key": label, "operator": "In", "values": values}]},
            }])
        };
        let outside = vec![
            json!({"ipBlock": {"cidr": "0.0.0.0/0", "except": PRIVATE_V4}}),
            json!({"ipBlock": {"cidr": "::/0", "except": PRIVATE_V6}}),
        ];
        let mut egress = vec![
            json!({"ports": [{"port": 53, "protocol": "UDP"}, {"port": 53, "protocol": "TCP"}]}),
            json!({"to": pods(&settings.fission_namespace, "svc", &["storagesvc"]), "ports": [{"port": 8000}]}),
            json!({
                "to": pods(&settings.console_namespace, "app.kubernetes.io/name", &[annotations::MANAGER]),
                "ports": [
                    {"port": settings.report_listen.port()},
                    {"port": RELAY_PORTS.start(), "endPort": RELAY_PORTS.end()},
                ],
            }),
            json!({"to": outside}),
        ];
        egress.extend(self.egress.iter().map(|entry| {
            let mut rule = json!({"to": [{"ipBlock": {"cidr": entry.range.to_string()}}]});
            if let Some(port) = entry.port {
                rule["ports"] = json!([{"port": port, "protocol": "TCP"}, {"port": port, "protocol": "UDP"}]);
            }
            rule
        }));
        egress.extend(api_server.and_then(endpoints_rule));
        json!({
            "podSelector": {},
            "policyTypes": ["Ingress", "Egress"],
            "ingress": [{"from": pods(&settings.fission_namespace, "svc", &["router", "executor", "buildermgr"])}],
            "egress": egress,
        })
    }
}

/// Policies see a Service's endpoints, not its own address. `None` rather than an empty list, which allows all.
fn endpoints_rule(slice: EndpointSlice) -> Option<Value> {
    let slice = json!(slice);
    let bits = if slice["addressType"] == "IPv6" { 128 } else { 32 };
    let addresses = slice["endpoints"].as_array()?.iter().filter_map(|endpoint| endpoint["addresses"][0].as_str());
    let to: Vec<_> = addresses.map(|address| json!({"ipBlock": {"cidr": format!("{address}/{bits}")}})).collect();
    let ports: Vec<_> = slice["ports"].as_array()?.iter().map(|port| json!({"port": port["port"]})).collect();
    (!to.is_empty() && !ports.is_empty()).then(|| json!({"to": to, "ports": ports}))
}

fn binding(role: &str, namespace: &str, accounts: &[&str]) -> Value {
    let subjects: Vec<_> =
        accounts.iter().map(|name| json!({"kind": "ServiceAccount", "name": name, "namespace": namespace})).collect();
    json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role}, "subjects": subjects})
}
