//! What a function would do if it took one request at a time.

use std::collections::{BTreeMap, BTreeSet};

pub type Entrypoint = char;
pub type Variables = [u32; 3];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// The code and entrypoint of each version.
    versions: BTreeMap<u32, (u32, Entrypoint)>,
    active: u32,
    served: BTreeSet<u32>,
    /// Accepted, and not yet built.
    uploads: Vec<u32>,
    variables: Variables,
}

/// A function as either API shows it.
#[derive(Clone, Debug, PartialEq)]
pub struct Shown {
    pub version: u32,
    pub entrypoint: Entrypoint,
    pub variables: Variables,
    pub pending: Option<u32>,
}

/// A request that succeeded, with what its answer said. A refused one must change nothing, so it is left out.
#[derive(Clone, Debug)]
pub enum Step {
    Deploy {
        code: u32,
        entrypoint: Option<Entrypoint>,
        version: u32,
    },
    Upload {
        code: u32,
        entrypoint: Option<Entrypoint>,
        version: u32,
    },
    /// The server ends an upload's build.
    Build {
        version: u32,
    },
    SetEntrypoint {
        entrypoint: Entrypoint,
        answer: Shown,
    },
    SetVariable {
        key: usize,
        value: u32,
        if_match: Option<Shown>,
        answer: Shown,
    },
    Activate {
        version: u32,
        answer: Shown,
    },
    Rollback {
        answer: Shown,
    },
    Read {
        answer: Shown,
    },
    ReadSource {
        code: u32,
    },
    Call {
        code: u32,
        entrypoint: Entrypoint,
        variables: Variables,
    },
}

impl Function {
    fn shown(&self) -> Shown {
        let (version, variables, pending) = (self.active, self.variables, self.uploads.last().copied());
        Shown { version, entrypoint: self.running().1, variables, pending }
    }

    fn running(&self) -> (u32, Entrypoint) {
        self.versions[&self.active]
    }

    /// What will run once the uploads are built.
    fn latest(&self) -> (u32, Entrypoint) {
        self.versions[self.uploads.last().unwrap_or(&self.active)]
    }

    /// False if the number is taken.
    fn add(&mut self, version: u32, code: u32, entrypoint: Option<Entrypoint>) -> bool {
        let latest = self.latest();
        self.versions.insert(version, (code, entrypoint.unwrap_or(latest.1))).is_none()
    }

    /// False if there is no such version.
    fn activate(&mut self, version: u32) -> bool {
        (self.active, self.uploads) = (version, Vec::new());
        self.served.insert(version);
        self.versions.contains_key(&version)
    }

    /// Whether the step is possible now.
    fn take(&mut self, step: &Step) -> bool {
        match *step {
            Step::Deploy { code, entrypoint, version } => self.add(version, code, entrypoint) && self.activate(version),
            Step::Upload { code, entrypoint, version } => {
                let is_new = self.add(version, code, entrypoint);
                self.uploads.push(version);
                is_new
            }
            Step::Build { version } => {
                if let Some(position) = self.uploads.iter().position(|upload| *upload == version) {
                    self.uploads.drain(..=position);
                    self.active = version;
                    self.served.insert(version);
                }
                true
            }
            Step::SetEntrypoint { entrypoint, ref answer } => {
                let (code, present) = self.running();
                let is_set = (entrypoint == present && entrypoint == self.latest().1)
                    || (self.uploads.is_empty()
                        && self.add(answer.version, code, Some(entrypoint))
                        && self.activate(answer.version));
                is_set && self.shown() == *answer
            }
            Step::SetVariable { key, value, ref if_match, ref answer } => {
                let holds = if_match.as_ref().is_none_or(|read| self.shown() == *read);
                self.variables[key] = value;
                holds && self.shown() == *answer
            }
            Step::Activate { version, ref answer } => self.activate(version) && self.shown() == *answer,
            Step::Rollback { ref answer } => {
                let (left, undoes_upload) = (self.latest(), self.latest() != self.running());
                let may_return =
                    if undoes_upload { answer.version == self.active } else { self.served.contains(&answer.version) };
                may_return && self.activate(answer.version) && self.running() != left && self.shown() == *answer
            }
            Step::Read { ref answer } => self.shown() == *answer,
            Step::ReadSource { code } => self.running().0 == code,
            Step::Call { code, entrypoint, variables } => {
                (self.running(), self.variables) == ((code, entrypoint), variables)
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Serial;

impl porcupine_rs::Model for Serial {
    type State = Function;
    type Op = Step;
    type Metadata = ();

    fn init() -> Function {
        Function {
            versions: [(1, (0, 'a'))].into(),
            active: 1,
            served: [1].into(),
            uploads: Vec::new(),
            variables: [0; 3],
        }
    }

    fn step(function: &Function, step: &Step) -> (bool, Function) {
        let mut after = function.clone();
        (after.take(step), after)
    }
}
