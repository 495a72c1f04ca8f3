//! What one tenant may use, under the names that a Kubernetes ResourceQuota gives it.

use crate::error::Error;
use crate::own_quotas::{OwnQuotas, Quota};
use crate::resource::{Resource, parse_cpu, parse_size};

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Quotas, for each tenant")]
pub struct Quotas {
    /// Functions
    #[arg(long, env = "QUOTA_FUNCTIONS", default_value_t = 20)]
    quota_functions: u64,
    /// Packages
    #[arg(long, env = "QUOTA_PACKAGES", default_value_t = 40)]
    quota_packages: u64,
    /// HTTP triggers
    #[arg(long, env = "QUOTA_HTTPTRIGGERS", default_value_t = 20)]
    quota_httptriggers: u64,
    /// Time triggers
    #[arg(long, env = "QUOTA_TIMETRIGGERS", default_value_t = 40)]
    quota_timetriggers: u64,
    /// Pods; worker processes on the local engine
    #[arg(long, env = "QUOTA_PODS", default_value_t = 30)]
    quota_pods: u64,
    /// The sum of the pods' CPU requests
    #[arg(long, env = "QUOTA_REQ_CPU", default_value = "1", value_parser = parse_cpu)]
    quota_req_cpu: u64,
    /// The sum of the pods' CPU limits
    #[arg(long, env = "QUOTA_LIM_CPU", default_value = "12", value_parser = parse_cpu)]
    quota_lim_cpu: u64,
    /// The sum of the pods' memory requests
    #[arg(long, env = "QUOTA_REQ_MEMORY", default_value = "2Gi", value_parser = parse_size)]
    quota_req_memory: u64,
    /// The sum of the pods' or workers' memory limits
    #[arg(long, env = "QUOTA_LIM_MEMORY", default_value = "6Gi", value_parser = parse_size)]
    quota_lim_memory: u64,
}

impl Quotas {
    /// In the unit of [`Resource::parse`].
    pub fn limit(mut self, resource: Resource) -> u64 {
        *self.limit_mut(resource)
    }

    /// These defaults, for a tenant that has `own` limits. Packages and routes keep their ratio to functions unless they
    /// are among those.
    pub fn with(self, own: &OwnQuotas) -> Self {
        let mut quotas = self;
        if let Some(functions) = own.get(Quota::Of(Resource::Functions)) {
            for resource in [Resource::Packages, Resource::HttpTriggers] {
                *quotas.limit_mut(resource) =
                    self.limit(resource).saturating_mul(functions).div_ceil(self.quota_functions.max(1));
            }
        }
        for resource in Resource::ALL {
            *quotas.limit_mut(resource) = own.get(Quota::Of(resource)).unwrap_or(quotas.limit(resource));
        }
        quotas
    }

    fn limit_mut(&mut self, resource: Resource) -> &mut u64 {
        match resource {
            Resource::Functions => &mut self.quota_functions,
            Resource::Packages => &mut self.quota_packages,
            Resource::HttpTriggers => &mut self.quota_httptriggers,
            Resource::TimeTriggers => &mut self.quota_timetriggers,
            Resource::Pods => &mut self.quota_pods,
            Resource::RequestsCpu => &mut self.quota_req_cpu,
            Resource::LimitsCpu => &mut self.quota_lim_cpu,
            Resource::RequestsMemory => &mut self.quota_req_memory,
            Resource::LimitsMemory => &mut self.quota_lim_memory,
        }
    }

    pub fn exceeded(&self, resource: Resource) -> Error {
        Quota::Of(resource).exceeded(self.limit(resource))
    }
}
