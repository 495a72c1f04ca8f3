//! Small closed sets of words that a function stores.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::error::{Error, quoted};

macro_rules! either {
    ($(#[$doc:meta])* $name:ident { $(#[$first_doc:meta])* $first:ident = $first_word:literal, $(#[$second_doc:meta])* $second:ident = $second_word:literal }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
        #[serde(rename_all = "lowercase")]
        pub enum $name {
            $(#[$first_doc])* #[default] $first,
            $(#[$second_doc])* $second,
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                match text {
                    $first_word => Ok(Self::$first),
                    $second_word => Ok(Self::$second),
                    _ => Err(Error::invalid(format!("{} is neither {} nor {}", quoted(text), $first_word, $second_word))),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { Self::$first => $first_word, Self::$second => $second_word })
            }
        }
    };
}

either! {
    /// What a Node handler's arguments are, which its signature cannot tell.
    HandlerStyle {
        /// `(context)` or `(context, callback)`.
        Fission = "fission",
        /// `(event)` or `(event, context)`; the return value is the response.
        Event = "event"
    }
}

either! {
    /// How the code arrived.
    SourceType { Code = "code", Archive = "archive" }
}
