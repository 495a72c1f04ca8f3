//! The objects that an engine stores, and the changes it makes to them.

use fission_crds::{Environment, Function, HTTPTrigger, Package, TimeTrigger};
use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;
use serde::Serialize;

use crate::error::{Code, Error, quoted};
use crate::model::Resource;

/// One of the types that an [`Object`] can hold.
pub trait Stored: Into<Object> {
    const KIND: Kind;

    fn from_object(object: Object) -> Option<Self>;
}

macro_rules! objects {
    ($($kind:ident),*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::IntoStaticStr)]
        pub enum Kind { $($kind),* }

        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Object { $($kind(Box<$kind>)),* }

        impl Kind {
            pub fn as_str(self) -> &'static str {
                self.into()
            }
        }

        impl Object {
            pub fn from_json(kind: Kind, json: &str) -> serde_json::Result<Self> {
                match kind { $(Kind::$kind => serde_json::from_str(json).map(Self::$kind)),* }
            }

            pub fn kind(&self) -> Kind {
                match self { $(Self::$kind(_) => Kind::$kind),* }
            }

            pub fn meta(&self) -> &ObjectMeta {
                match self { $(Self::$kind(object) => &object.metadata),* }
            }

            pub fn meta_mut(&mut self) -> &mut ObjectMeta {
                match self { $(Self::$kind(object) => &mut object.metadata),* }
            }
        }

        $(
            impl From<$kind> for Object {
                fn from(object: $kind) -> Self {
                    Self::$kind(Box::new(object))
                }
            }

            impl Stored for $kind {
                const KIND: Kind = Kind::$kind;

                fn from_object(object: Object) -> Option<Self> {
                    if let Object::$kind(object) = object { Some(*object) } else { None }
                }
            }
        )*
    };
}

objects!(Environment, Secret, Package, Function, HTTPTrigger, TimeTrigger);

impl Kind {
    /// The quota that counts objects of this kind.
    pub fn quota(self) -> Option<Resource> {
        match self {
            Self::Function => Some(Resource::Functions),
            Self::Package => Some(Resource::Packages),
            Self::HTTPTrigger => Some(Resource::HttpTriggers),
            Self::TimeTrigger => Some(Resource::TimeTriggers),
            Self::Environment | Self::Secret => None,
        }
    }

    /// What users call it.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Environment => "environment",
            Self::Secret => "secret",
            Self::Package => "package",
            Self::Function => "function",
            Self::HTTPTrigger => "HTTP trigger",
            Self::TimeTrigger => "time trigger",
        }
    }

    /// The error for a write to an object that is no longer as it was read.
    pub fn conflict(self, name: &str) -> Error {
        Error::new(
            Code::Conflict,
            format!("{} {} was changed by another request; try again", self.noun(), quoted(name)),
        )
    }
}

impl Object {
    pub fn name(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }
}

#[derive(Clone, Debug, Serialize)]
pub enum Write {
    /// The engine fills in `uid`, `resourceVersion` and `creationTimestamp`.
    Create(Object),
    /// Creates it unless one of that name exists. On Fission, an Environment of ours is brought up to date.
    Ensure(Object),
    /// Replaces the object, which still carries the `resourceVersion` that it was read with.
    Update(Object),
    /// Deletes the very object that was read, and frees its name at once. `Conflict` if it has gone meanwhile, even
    /// if another has taken its name, or if it has changed since `resource_version`. Nothing is created or updated in
    /// the same change.
    Delete {
        kind: Kind,
        name: String,
        uid: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        resource_version: Option<String>,
    },
    /// Deletes a Package or Secret of the Function that this change deletes, or the Function of a candidate that this
    /// change ends or replaces. An absent one is no error.
    Discard(Kind, String),
    /// Deletes a replaced Package or Secret once no call that is under way can need it.
    Retire(Kind, String),
    /// Deletes this Environment if we made it and no Function uses it.
    DeleteIfUnused(String),
}

impl Write {
    pub fn delete(kind: Kind, read: &ObjectMeta) -> Self {
        // A Function's triggers go with it, whatever they have become.
        let resource_version = read.resource_version.clone().filter(|_| kind == Kind::Function);
        Self::Delete { kind, name: read.name.clone().unwrap_or_default(), uid: read.uid.clone(), resource_version }
    }
}
