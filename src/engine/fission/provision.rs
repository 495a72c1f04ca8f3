//! What a tenant's namespace holds before any function: rights, limits and a network policy.

use std::{net::IpAddr, path::PathBuf, sync::Arc, time::Instant};

use backon::Retryable;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use futures_util::future::try_join_all;
use k8s_openapi::api::core::v1::{LimitRange, Namespace, ResourceQuota, Secret, ServiceAccount};
use k8s_openapi::api::{discovery::v1::EndpointSlice, networking::v1::NetworkPolicy, rbac::v1::RoleBinding};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, GroupVersionKind};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::api::{self, Cluster};
use super::quota::NAME;
use super::settings::{FissionSettings, RELAY_PORTS, Tenancy};
use super::{pods::Pods, retry};
use crate::auth::{Profile, Profiles};
use crate::error::{Error, Result};
use crate::model::{Egress, PRIVATE_V4, PRIVATE_V6, Quotas, Resource};
use crate::translate::annotations::{self, PROVISIONED};
use crate::translate::{PULL_SECRET, PodSize, SIDECAR};

const SIDECAR_ACCOUNTS: [&str; 2] = ["fission-fetcher", "fission-builder"];

/// The parts that are the same for every tenant. The fields' names are part of the stored digest.
#[derive(serde::Serialize)]
pub struct Policies {
    pod_security: String,
    quota: Value,
    limits: Value,
    network: Value,
    /// Whether the network plugin is Cilium.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_cilium: bool,
    /// The data of the Secret with which pods pull their images.
    #[serde(skip_serializing_if = "Option::is_none")]
    pull_secret: Option<String>,
}

/// Changes when a setting does. An object is annotated with the digest of what it was made with.
pub fn digest(contents: &impl serde::Serialize) -> String {
    hex::encode(&Sha256::digest(json!(contents).to_string())[..8])
}

fn quota_spec(quotas: Quotas) -> Value {
    let limit = |resource: Resource| (resource.as_str().into(), resource.quantity(quotas.limit(resource)).into());
    json!({"hard": Map::from_iter(Resource::ALL.map(limit))})
}

/// What a namespace's digest ends in. Empty for a tenant that has the defaults.
fn own_digest(Profile { quotas, suspension, .. }: &Profile) -> String {
    if quotas.is_empty() && suspension.is_none() {
        String::new()
    } else {
        format!("-{}", digest(&(quotas, suspension.is_some())))
    }
}

pub struct Provisioner {
    pub cluster: Cluster,
    pub settings: Arc<FissionSettings>,
    pub profiles: Arc<Profiles>,
    pub egress: Vec<Egress>,
    pub pull_secret_files: Vec<PathBuf>,
    pub last_read: Mutex<Option<(Instant, Arc<Policies>)>>,
}

impl Provisioner {
    /// Up to `--sweep-interval` old. The sweep corrects a namespace that got outdated ones.
    pub async fn policies(&self) -> Result<Arc<Policies>> {
        let last = self.last_read.lock().clone();
        if let Some((_, policies)) = last.filter(|(at, _)| at.elapsed() < self.settings.sweep_interval) {
            return Ok(policies);
        }
        let policies = Arc::new(self.read_policies().await?);
        *self.last_read.lock() = Some((Instant::now(), policies.clone()));
        Ok(policies)
    }

    async fn read_policies(&self) -> Result<Policies> {
        // Fission's fetcher sets no limits, and a quota on limits refuses every pod that lacks them.
        let PodSize { requests, limits } = SIDECAR;
        let defaults = json!({"type": "Container", "default": limits.to_json(), "defaultRequest": requests.to_json()});
        let api_server = self.cluster.of::<EndpointSlice>("default").get("kubernetes").await?;
        let cilium = self.cluster.all::<CustomResourceDefinition>().meta("ciliumnetworkpolicies.cilium.io").await?;
        Ok(Policies {
            pod_security: self.settings.pod_security.clone(),
            quota: quota_spec(self.profiles.defaults()),
            limits: json!({"limits": [defaults]}),
            network: self.network_policy(api_server),
            has_cilium: cilium.is_some(),
            pull_secret: self.pull_secret()?,
        })
    }

    /// Read each time, since the kubelet rewrites the files when a credential is rotated. One may be absent, as for it.
    fn pull_secret(&self) -> Result<Option<String>> {
        let mut registries = Map::new();
        for path in self.pull_secret_files.iter().filter(|path| path.exists()) {
            let mut file: Value = serde_json::from_slice(&std::fs::read(path)?).unwrap_or_default();
            let unreadable = || Error::internal(format!("{} is no .dockerconfigjson", path.display()));
            registries.append(file.get_mut("auths").and_then(Value::as_object_mut).ok_or_else(unreadable)?);
        }
        let merged = BASE64_STANDARD.encode(json!({"auths": registries}).to_string());
        Ok(Some(merged).filter(|_| !self.pull_secret_files.is_empty()))
    }

    /// Whether a namespace that was `provisioned` with this digest has its tenant's own limits as they are now.
    pub fn has_own_limits(&self, namespace: &str, provisioned: &str) -> bool {
        provisioned.trim_start_matches(|c: char| c.is_ascii_hexdigit()) == own_digest(&self.profiles.get(namespace))
    }

    /// A suspended tenant may have no pod, and loses those that it has.
    pub async fn provision_namespace(&self, namespace: &str, policies: &Policies) -> Result<()> {
        self.bind_own_role(namespace).await?;
        let profile = self.profiles.get(namespace);
        let mut quota = quota_spec(self.profiles.defaults().with(&profile.quotas));
        if profile.suspension.is_some() {
            quota["hard"][Resource::Pods.as_str()] = "0".into();
        }
        let spec = |spec: &Value| json!({"spec": spec});
        let mut writes = vec![
            self.manifest::<ResourceQuota>(namespace, NAME, spec(&quota)),
            self.manifest::<LimitRange>(namespace, NAME, spec(&policies.limits)),
            self.manifest::<NetworkPolicy>(namespace, NAME, spec(&policies.network)),
        ];
        if let Some(data) = &policies.pull_secret {
            let secret = json!({"type": "kubernetes.io/dockerconfigjson", "data": {".dockerconfigjson": data}});
            writes.push(self.manifest::<Secret>(namespace, PULL_SECRET, secret));
        }
        if policies.has_cilium {
            writes.push(self.cilium_policy(namespace));
        }
        if self.settings.tenancy == Tenancy::External {
            let binding = binding(&self.settings.sidecar_role, namespace, &SIDECAR_ACCOUNTS);
            writes.push(self.manifest::<RoleBinding>(namespace, &self.settings.sidecar_role, binding));
            writes.extend(SIDECAR_ACCOUNTS.map(|name| self.manifest::<ServiceAccount>(namespace, name, json!({}))));
        }
        try_join_all(writes.iter().map(|(objects, object)| self.put_when_allowed(objects, object))).await?;
        if profile.suspension.is_some() {
            Pods::of(&self.cluster, namespace).kill_all().await?;
        }
        let done = json!({
            "labels": {"pod-security.kubernetes.io/enforce": policies.pod_security},
            "annotations": {PROVISIONED.0: digest(policies) + &own_digest(&profile)},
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

    /// In Cilium no `ipBlock` matches the API server or a node, whose DNS cache a pod may use.
    fn cilium_policy(&self, namespace: &str) -> (api::Objects, Value) {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("cilium.io", "v2", "CiliumNetworkPolicy"));
        let to = |entity: &str, ports: &[&str], protocol: &str| {
            let ports: Vec<_> = ports.iter().map(|port| json!({"port": port, "protocol": protocol})).collect();
            json!({"toEntities": [entity], "toPorts": [{"ports": ports}]})
        };
        let egress = [to("kube-apiserver", &["443", "6443", "8443"], "TCP"), to("host", &["53"], "ANY")];
        let policy = json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": annotations::managed(namespace, NAME, None),
            "spec": {"endpointSelector": {}, "egress": egress},
        });
        (self.cluster.of_resource(&resource, namespace), policy)
    }

    fn dns_rule(&self) -> Value {
        let mut ranges: Vec<_> = self.settings.dns_addresses.iter().map(|entry| entry.range).collect();
        if ranges.is_empty() {
            let resolver = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
            let servers =
                resolver.lines().filter_map(|line| line.strip_prefix("nameserver")?.trim().parse::<IpAddr>().ok());
            ranges.extend(servers.filter(|server| !server.is_loopback()).map(ipnet::IpNet::from));
        }
        let pods =
            json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.settings.dns_namespace}}});
        let addresses = ranges.iter().map(|range| json!({"ipBlock": {"cidr": range.to_string()}}));
        let to: Vec<_> = [pods].into_iter().chain(addresses).collect();
        json!({"to": to, "ports": [{"port": 53, "protocol": "UDP"}, {"port": 53, "protocol": "TCP"}]})
    }

    /// In: Fission's components. Out: the cluster's DNS, the API server (for the fetcher), Fission's storage, our report and relay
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
            self.dns_rule(),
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
