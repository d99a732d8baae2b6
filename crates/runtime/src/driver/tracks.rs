//! Asks the advocate and the critic which phases can run side by side.

use coppice_plan::Verdict;

use super::RunDriver;
use crate::{
    Error, Result, briefing, lock,
    record::{Adviser, Purpose, RunRecord},
};

impl RunDriver {
    pub(super) async fn consult(&mut self, adviser: Adviser) -> Result<()> {
        let place = self.services.surroundings().await;
        self.note_beginning(&place).await?;
        let (state, services) = (&self.log.state, self.services.clone());
        let no_job = || Error::Inconsistent("an adviser has no job".into());
        let plan = &state.job.as_ref().ok_or_else(no_job)?.plan;
        let window = lock(&services.models).for_reviews().settings.policy.window;
        let mut inherited = self.inheritance();
        let whole = briefing::tracks::numbered(plan, &state.open_work());
        let text = services.fit_plan(whole, window, &mut inherited)?;
        let proposal = state.tracks.opinions.first().and_then(Option::as_ref);
        let briefing = place.for_advice(text, plan, proposal);
        let purpose = Purpose::Advice {
            adviser,
            number: state.tracks.started + 1,
        };
        let opening = services.opening(purpose, &place, briefing, inherited);
        self.start(&services, opening).await
    }

    pub(super) fn decide(&mut self, verdict: Verdict) -> Result<()> {
        self.services.events.notice(verdict.gain());
        self.log.record(RunRecord::Tracks(verdict))
    }
}
