//! What one tenant may use, under the names that a Kubernetes ResourceQuota gives it.

use strum::{EnumCount, IntoStaticStr, VariantArray};

use crate::error::Error;
use crate::own_quotas::{OwnQuotas, Quota};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumCount, IntoStaticStr, VariantArray)]
pub enum Resource {
    #[strum(serialize = "count/functions.fission.io")]
    Functions,
    #[strum(serialize = "count/packages.fission.io")]
    Packages,
    #[strum(serialize = "count/httptriggers.fission.io")]
    HttpTriggers,
    #[strum(serialize = "count/timetriggers.fission.io")]
    TimeTriggers,
    #[strum(serialize = "pods")]
    Pods,
    #[strum(serialize = "requests.cpu")]
    RequestsCpu,
    #[strum(serialize = "limits.cpu")]
    LimitsCpu,
    #[strum(serialize = "requests.memory")]
    RequestsMemory,
    #[strum(serialize = "limits.memory")]
    LimitsMemory,
}

impl Resource {
    pub const ALL: [Self; Self::COUNT] = *Self::VARIANTS.first_chunk().unwrap();

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn is_count(self) -> bool {
        self <= Self::Pods
    }

    /// Reads a Kubernetes quantity as this resource's amount: a count, thousandths of a core, or bytes.
    pub fn parse(self, quantity: &str) -> Result<u64, String> {
        const SUFFIXES: [(&str, f64); 10] = [
            ("", 1.0),
            ("m", 1e-3),
            ("k", 1e3),
            ("M", 1e6),
            ("G", 1e9),
            ("T", 1e12),
            ("Ki", 1024.0),
            ("Mi", 1_048_576.0),
            ("Gi", 1_073_741_824.0),
            ("Ti", 1_099_511_627_776.0),
        ];
        let (number, suffix) =
            quantity.split_at(quantity.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(quantity.len()));
        let scale = if matches!(self, Self::RequestsCpu | Self::LimitsCpu) { 1000.0 } else { 1.0 };
        match (number.parse::<f64>(), SUFFIXES.iter().find(|(name, _)| *name == suffix)) {
            (Ok(number), Some((_, unit))) => Ok((number * unit * scale).round() as u64),
            _ => Err("expected a quantity such as 2, 500m, 64Mi or 6Gi".into()),
        }
    }

    /// Writes an amount as a Kubernetes quantity.
    pub fn quantity(self, amount: u64) -> String {
        let units: &[(u64, &str)] = match self {
            Self::RequestsCpu | Self::LimitsCpu => &[(1000, ""), (1, "m")],
            Self::RequestsMemory | Self::LimitsMemory => &[(1 << 30, "Gi"), (1 << 20, "Mi"), (1 << 10, "Ki")],
            _ => &[],
        };
        match units.iter().find(|(unit, _)| amount > 0 && amount.is_multiple_of(*unit)) {
            Some((unit, suffix)) => format!("{}{suffix}", amount / unit),
            None => amount.to_string(),
        }
    }
}

/// Reads a CPU setting, such as `500m`.
pub fn parse_cpu(quantity: &str) -> Result<u64, String> {
    Resource::LimitsCpu.parse(quantity)
}

/// Reads a size setting, such as `6Mi`.
pub fn parse_size(quantity: &str) -> Result<u64, String> {
    Resource::LimitsMemory.parse(quantity)
}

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

#[cfg(test)]
mod tests {
    use super::Resource::{LimitsCpu, LimitsMemory, Pods};

    #[test]
    fn quantities_are_read_and_written_as_kubernetes_does() {
        for (resource, text, amount) in [
            (LimitsCpu, "12", 12_000),
            (LimitsCpu, "250m", 250),
            (LimitsMemory, "6Gi", 6 << 30),
            (LimitsMemory, "0", 0),
            (Pods, "30", 30),
        ] {
            assert_eq!(resource.parse(text), Ok(amount));
            assert_eq!(resource.quantity(amount), text);
        }
        assert_eq!(LimitsMemory.parse("1.5Gi"), Ok(1536 << 20));
        assert_eq!(Pods.parse("1k"), Ok(1000));
        assert!(["", "Gi", "-1", "1 Gi", "1gb"].iter().all(|text| LimitsMemory.parse(text).is_err()));
    }
}
