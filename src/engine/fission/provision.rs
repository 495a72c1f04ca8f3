//! What a tenant's namespace holds before any function: rights, limits and a network policy.

use std::sync::Arc;

use backon::Retryable;
use futures_util::future::try_join_all;
use k8s_openapi::api::core::v1::{LimitRange, Namespace, ResourceQuota, ServiceAccount};
use k8s_openapi::api::{discovery::v1::EndpointSlice, networking::v1::NetworkPolicy, rbac::v1::RoleBinding};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::api::{self, Cluster};
use super::quota::{NAME, PodSize, SIDECAR};
use super::retry;
use super::settings::{FissionSettings, RELAY_PORTS, Tenancy};
use crate::error::Result;
use crate::model::{Egress, PRIVATE_V4, PRIVATE_V6, Quotas, Resource};
use crate::translate::annotations::{self, PROVISIONED};

const SIDECAR_ACCOUNTS: [&str; 2] = ["fission-fetcher", "fission-builder"];

/// The parts that are the same for every tenant. The fields' names are part of the stored digest.
#[derive(serde::Serialize)]
pub struct Policies {
    pod_security: String,
    quota: Value,
    limits: Value,
    network: Value,
}

/// Changes when a setting does. An object is annotated with the digest of what it was made with.
pub fn digest(contents: &impl serde::Serialize) -> String {
    hex::encode(&Sha256::digest(json!(contents).to_string())[..8])
}

pub struct Provisioner {
    pub cluster: Cluster,
    pub settings: Arc<FissionSettings>,
    pub quotas: Quotas,
    pub egress: Vec<Egress>,
}

impl Provisioner {
    pub async fn policies(&self) -> Result<Policies> {
        let hard: Map<_, _> = Resource::ALL
            .into_iter()
            .map(|resource| (resource.as_str().into(), resource.quantity(self.quotas.limit(resource)).into()))
            .collect();
        // Fission's fetcher sets no limits, and a quota on limits refuses every pod that lacks them.
        let PodSize { requests, limits } = SIDECAR;
        let defaults = json!({"type": "Container", "default": limits.to_json(), "defaultRequest": requests.to_json()});
        let api_server = self.cluster.of::<EndpointSlice>("default").get("kubernetes").await?;
        Ok(Policies {
            pod_security: self.settings.pod_security.clone(),
            quota: json!({"hard": hard}),
            limits: json!({"limits": [defaults]}),
            network: self.network_policy(api_server),
        })
    }

    pub async fn provision_namespace(&self, namespace: &str, policies: &Policies) -> Result<()> {
        self.bind_own_role(namespace).await?;
        let spec = |spec: &Value| json!({"spec": spec});
        let mut writes = vec![
            self.manifest::<ResourceQuota>(namespace, NAME, spec(&policies.quota)),
            self.manifest::<LimitRange>(namespace, NAME, spec(&policies.limits)),
            self.manifest::<NetworkPolicy>(namespace, NAME, spec(&policies.network)),
        ];
        if self.settings.tenancy == Tenancy::External {
            let binding = binding(&self.settings.sidecar_role, namespace, &SIDECAR_ACCOUNTS);
            writes.push(self.manifest::<RoleBinding>(namespace, &self.settings.sidecar_role, binding));
            writes.extend(SIDECAR_ACCOUNTS.map(|name| self.manifest::<ServiceAccount>(namespace, name, json!({}))));
        }
        try_join_all(writes.iter().map(|(objects, object)| self.put_when_allowed(objects, object))).await?;
        let done = json!({
            "labels": {"pod-security.kubernetes.io/enforce": policies.pod_security},
            "annotations": {PROVISIONED.0: digest(policies)},
        });
        self.cluster.all::<Namespace>().patch_metadata(namespace, done).await?;
        Ok(())
    }

    /// Binds the role that all our other writes in the namespace need, and waits until it takes effect.
    pub async fn bind_own_role(&self, namespace: &str) -> Result<()> {
        let settings = &self.settings;
        let binding = binding(&settings.tenant_role, &settings.console_namespace, &[&settings.service_account]);
        let (bindings, binding) = self.manifest::<RoleBinding>(namespace, &settings.tenant_role, binding);
        let mut backoff = retry::backoff(settings.cluster_timeout);
        // Parallel first requests race to create it.
        (|| bindings.put(binding.clone())).retry(&mut backoff).when(api::has_code(&[409])).await?;
        let limit_ranges = self.cluster.of::<LimitRange>(namespace);
        (|| limit_ranges.meta(NAME)).retry(backoff).when(api::has_code(&[403])).await?;
        Ok(())
    }

    /// Each API server learns of a new RoleBinding in its own time, and parallel first requests race.
    async fn put_when_allowed(&self, objects: &api::Objects, object: &Value) -> Result<()> {
        let backoff = retry::backoff(self.settings.cluster_timeout);
        Ok((|| objects.put(object.clone())).retry(backoff).when(api::has_code(&[403, 409])).await?)
    }

    fn manifest<K: kube::Resource<DynamicType = ()>>(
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
