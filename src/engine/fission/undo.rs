//! Taking back the writes of a change that failed before it was decided.

use kube::{api::DynamicObject, core::ObjectMeta};

use super::FissionEngine;
use crate::error::Result;
use crate::translate::Kind;

/// What takes one write back.
pub enum Undo {
    Delete(Kind, Box<ObjectMeta>),
    Replace(Kind, Box<DynamicObject>),
    DeleteIfUnused(String),
}

impl FissionEngine {
    /// The last step first. It stops at a failure, since what was not undone may need what is left.
    pub(super) async fn roll_back(&self, namespace: &str, mut steps: Vec<Undo>) -> Result<()> {
        // A new Function goes first: it may have been finished after all, and must never be seen without its parts.
        steps.sort_by_key(|step| matches!(step, Undo::Delete(Kind::Function, _)));
        for step in steps.into_iter().rev() {
            match step {
                Undo::Delete(kind, meta) => self.cluster.of_kind(kind, namespace).delete(&meta).await?,
                Undo::Replace(kind, before) => drop(self.cluster.of_kind(kind, namespace).replace(&before).await?),
                Undo::DeleteIfUnused(name) => self.release(namespace, &name).await?,
            }
        }
        Ok(())
    }
}
