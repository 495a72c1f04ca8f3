//! What Fission has no object for: versions, call history and jobs.
