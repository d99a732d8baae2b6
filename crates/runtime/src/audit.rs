//! Reads a run back, with no model and no tools.

use coppice_context::{Decision, POLICY_VERSION};
use coppice_journal::{Reader, RunFolder};
use coppice_provider::Body;

use crate::{Cause, Error, Record, Result, State};

/// Steps through a log. Each record is handed out while the state is still the one before it.
pub struct Audit {
    pub state: State,
    reader: Reader,
    pending: Option<Record>,
}

impl Audit {
    pub fn open(folder: &RunFolder) -> Result<Self> {
        Ok(Self { state: State::default(), reader: folder.reader()?, pending: None })
    }

    pub fn advance(&mut self) -> Result<Option<(&Record, &State)>> {
        if let Some(record) = self.pending.take() {
            self.state.apply(record).map_err(|error| self.reader.damaged(error))?;
        }
        self.pending = self.reader.read()?.map(|line| line.record);
        Ok(self.pending.as_ref().map(|record| (record, &self.state)))
    }

    /// Folds the rest.
    pub fn finish(mut self) -> Result<(State, Reader)> {
        while self.advance()?.is_some() {}
        Ok((self.state, self.reader))
    }
}

impl State {
    /// The body of a request that is the next record, checked against its hash. Other records have none.
    pub fn rebuild(&self, record: &Record) -> Result<Option<Body>> {
        let Record::Request { number, hash, marks, summarize, schema } = record else { return Ok(None) };
        let body = self.frame()?.body(&self.settings()?.wire, marks, summarize.as_ref(), schema.as_ref());
        let differs = || Error::Other(format!("request {number} does not rebuild to the bytes that were sent"));
        (crate::hash(body.get()) == *hash).then_some(Some(body)).ok_or_else(differs)
    }

    /// Whether the policy, asked afresh, makes the decision that the next record holds.
    fn agrees_with(&self, record: &Record) -> Result<bool> {
        let decide = || Ok::<_, Error>(self.settings()?.policy.next(&self.frame()?.conversation));
        Ok(match record {
            Record::Edit { cause: Cause::Policy, edit } => matches!(decide()?, Decision::Edit(own) if own == *edit),
            Record::Request { summarize: None, .. } => decide()? == Decision::Ready,
            Record::Request { summarize: Some(asked), .. } => {
                matches!(decide()?, Decision::Summarize(own) if own == asked.entries)
            }
            _ => true,
        })
    }
}

#[derive(Debug)]
pub struct Verified {
    pub records: usize,
    pub requests: usize,
    /// False if part of the run was made by another version of the policy, whose decisions are then taken as logged.
    pub decisions_derived: bool,
}

/// Checks the hash chain, every request, every decision of the policy, the stored outputs and the handoff files.
pub fn verify(folder: &RunFolder) -> Result<Verified> {
    let (mut audit, mut decisions_derived) = (Audit::open(folder)?, true);
    let read = |name: &str| folder.stored(name).and_then(|path| std::fs::read_to_string(path).ok());
    while let Some((record, state)) = audit.advance()? {
        let is_our_policy = state.settings.as_ref().is_none_or(|settings| settings.policy_version == POLICY_VERSION);
        decisions_derived &= is_our_policy;
        let problem = match (record, state.rebuild(record)) {
            (_, Err(error)) => error.to_string(),
            (Record::Result { result, stored, .. }, _)
                if read(&result.id.to_string()).is_none_or(|text| crate::hash(&text) != *stored) =>
            {
                format!("outputs/{}.txt is missing or was changed", result.id)
            }
            _ if is_our_policy && !state.agrees_with(record)? => "the policy would have decided otherwise".into(),
            _ => continue,
        };
        return Err(audit.reader.damaged(problem).into());
    }
    let (state, meta) = (&audit.state, folder.meta()?);
    if state.records < meta.records {
        return Err(audit.reader.damaged(format!("the log ends here, but had {} lines", meta.records)).into());
    }
    // A killed run may not have got to writing its last handoff.
    let differs = |(name, text): &(&String, &String)| meta.exit.is_some() && read(name).as_ref() != Some(text);
    match state.handoffs.iter().find(differs) {
        Some((name, _)) => Err(Error::Other(format!("{name} is missing or was changed"))),
        None => Ok(Verified { records: state.records, requests: state.requests, decisions_derived }),
    }
}
