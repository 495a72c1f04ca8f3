//! What a Kubernetes ResourceQuota counts, and its quantities.

use serde::{Deserialize, Serialize};
use strum::{EnumCount, IntoStaticStr, VariantArray};
use utoipa::ToSchema;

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

/// A count, or for CPU and memory a Kubernetes quantity such as `500m` or `6Gi`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a whole number, or a quantity such as \"500m\" or \"6Gi\"")]
pub enum Amount {
    Count(u64),
    Quantity(String),
}

impl std::fmt::Display for Amount {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Count(count) => count.fmt(f),
            Self::Quantity(quantity) => quantity.fmt(f),
        }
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
