//! What a pod takes of its tenant's quota.

use k8s_openapi::api::core::v1::ResourceRequirements;
use serde_json::{Value, json};

use crate::model::Resource;

/// What a container that names no size gets, as Fission's fetcher does.
pub const SIDECAR: PodSize =
    PodSize { requests: Amounts { cpu: 10, memory: 32 << 20 }, limits: Amounts { cpu: 200, memory: 128 << 20 } };

/// Thousandths of a core, and bytes.
#[derive(Clone, Copy)]
pub struct Amounts {
    pub cpu: u64,
    pub memory: u64,
}

impl Amounts {
    pub fn to_json(self) -> Value {
        json!({"cpu": Resource::LimitsCpu.quantity(self.cpu), "memory": Resource::LimitsMemory.quantity(self.memory)})
    }
}

/// The size of a pod's main container.
#[derive(Clone, Copy)]
pub struct PodSize {
    pub requests: Amounts,
    pub limits: Amounts,
}

impl PodSize {
    /// With the fetcher's.
    pub fn needs(self) -> [(Resource, u64); 5] {
        [
            (Resource::Pods, 1),
            (Resource::LimitsMemory, self.limits.memory + SIDECAR.limits.memory),
            (Resource::LimitsCpu, self.limits.cpu + SIDECAR.limits.cpu),
            (Resource::RequestsMemory, self.requests.memory + SIDECAR.requests.memory),
            (Resource::RequestsCpu, self.requests.cpu + SIDECAR.requests.cpu),
        ]
    }

    /// For a pod that has none, so that [`Self::needs`] gives its own size.
    pub fn without_fetcher(self) -> Self {
        let less = |own: Amounts, fetcher: Amounts| Amounts {
            cpu: own.cpu.saturating_sub(fetcher.cpu),
            memory: own.memory.saturating_sub(fetcher.memory),
        };
        Self { requests: less(self.requests, SIDECAR.requests), limits: less(self.limits, SIDECAR.limits) }
    }

    pub fn resources(self) -> ResourceRequirements {
        let resources = json!({"requests": self.requests.to_json(), "limits": self.limits.to_json()});
        serde_json::from_value(resources).expect("those are its fields")
    }
}
