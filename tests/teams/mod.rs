//! What a team relies on: keys, secrets, the job queue and the project file.

mod follow;
mod jobs;
mod kept_logs;
mod keys;
mod project_file;
mod releases;
mod run;
mod secrets;
mod socket;
mod state;
