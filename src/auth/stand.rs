//! The installations of the NUBES cloud, ordered by trust.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, quoted};

/// A lower stand may issue tokens with any `sub`, so it must not open a higher one's tenants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Stand {
    Test,
    Dev,
    Prod,
}

impl Stand {
    /// The `env` of a login that leaves it to the server to find the token's stand.
    pub const AUTO: &str = "auto";

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// The error for a lower stand's token, when the tenant belongs to this stand.
    pub(super) fn lower_stand_error(self) -> Error {
        Error::unauthorized(format!(
            "this user's tenant belongs to the {} stand, and a lower stand's token cannot enter it \
             (--allow-lower-stands)",
            self.as_str()
        ))
    }
}

impl FromStr for Stand {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        [Self::Prod, Self::Dev, Self::Test]
            .into_iter()
            .find(|stand| text.eq_ignore_ascii_case(stand.as_str()))
            .ok_or_else(|| Error::invalid(format!("unknown env {}: use prod, dev, test or auto", quoted(text))))
    }
}
