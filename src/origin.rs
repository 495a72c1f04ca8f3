//! Who asked for the work that is under way. The audit, the log and traces read it here, so that no part in between has
//! to pass it on.

use std::{cell::RefCell, net::IpAddr, sync::Arc};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::auth::{Key, StoredKey, Tenant};
use crate::error::{Error, Result};
use crate::trace::TraceContext;

tokio::task_local! {
    static CURRENT: RefCell<Origin>;
}

/// A stored format: a queued build or job keeps that of its request.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub request_id: Option<Uuid>,
    pub actor: Actor,
    pub address: Option<IpAddr>,
    pub trace: TraceContext,
    /// Whom the work is for, once that is known.
    #[serde(skip)]
    pub tenant: Option<Tenant>,
    /// The key that the request was made with. What it queues was checked when it was accepted.
    #[serde(skip)]
    pub key: Option<Arc<StoredKey>>,
    /// The function on whose socket the request came.
    #[serde(skip)]
    pub caller: Option<Arc<CallingFunction>>,
    /// Whether the request was accepted earlier, and this is the work that it queued.
    #[serde(skip)]
    pub is_queued: bool,
}

pub struct CallingFunction {
    pub name: String,
    /// `None` if its worker had several calls or none, and the request named none.
    pub call: Option<Uuid>,
    /// The functions whose calls have led to the request, and last itself.
    pub chain: Vec<Uuid>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Actor {
    /// The tenant's owner, with the email of a JWT that has one.
    Owner(Option<Arc<str>>),
    /// By its name.
    Key(String),
    Operator,
    Reaper,
    /// A rebuild or an upgrade.
    #[default]
    Server,
}

impl Origin {
    pub fn of(actor: Actor) -> Self {
        Self { actor, ..Self::default() }
    }

    pub fn current() -> Self {
        Self::read(|origin| Some(origin.clone())).unwrap_or_default()
    }

    pub fn read<T>(read: impl FnOnce(&Self) -> Option<T>) -> Option<T> {
        CURRENT.try_with(|origin| read(&origin.borrow())).ok()?
    }

    /// Passes for work that no key asked for.
    pub fn check_key(check: impl FnOnce(&Key) -> Result<()>) -> Result<()> {
        Self::read(|origin| Some(check(&origin.key.as_ref()?.key))).unwrap_or(Ok(()))
    }

    /// For a function that a request's body names, with what looking it up gave: its name, or an error.
    pub fn check_reaches(name_or_id: &str, found: Result<&str, &Error>) -> Result<()> {
        Self::check_key(|key| key.check_found(name_or_id, found))
    }

    /// Adds what has been found out since the work began.
    pub fn amend(amend: impl FnOnce(&mut Self)) {
        CURRENT.try_with(|origin| amend(&mut origin.borrow_mut())).ok();
    }

    /// A task that `work` spawns does not inherit it.
    pub fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(RefCell::new(self), work)
    }
}
