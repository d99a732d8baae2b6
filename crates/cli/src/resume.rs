//! `agent resume`.

use std::{path::PathBuf, rc::Rc};

use coppice_journal::RunFolder;
use coppice_plan::{PhaseState, Plan};
use coppice_runtime::{Job, State};

use crate::{
    args::Choice,
    exec,
    exit::{Exit, refuse},
    launch::{self, Context, Saved},
    options::Options,
    plan,
    progress::Progress,
    repl, terminal,
};

/// The plan file as it was when the run last stopped. Only what differs from it is a person's edit.
pub const PLAN_AT_STOP: &str = "plan-at-stop.md";

pub async fn resume(context: &Context, name: &str, file: Option<PathBuf>, choice: &Choice) -> anyhow::Result<Exit> {
    let folder = context.find_run(name)?;
    let (context, mut saved) = (&surroundings(context, &folder)?, Saved::of(&folder.meta()?));
    if saved.is_address_withheld && context.flags.base_url.is_none() {
        return refuse("this run's --base-url was not saved, since it may hold a password; give it again");
    } else if saved.is_chat {
        return repl::resume(context, folder).await;
    }
    let options = context.options()?;
    let connection = launch::connect(&options).await?;
    let workspace = context.unattended_workspace(&options, Some(folder.path()))?;
    let session = context
        .session(&options, folder.clone(), workspace, connection, Rc::new(Progress { json: context.json }))
        .await?;

    let file = file.map(|file| context.locate(&file));
    let at_stop = plan::read(&folder.path().join(PLAN_AT_STOP)).ok();
    // After a kill nobody can tell who changed the file, so the logged plan holds unless a file is named.
    let usual =
        saved.plan.as_ref().map(|plan| context.folder.join(plan)).filter(|plan| at_stop.is_some() && plan.exists());
    let mut now = file.as_ref().or(usual.as_ref()).map(|file| plan::read(file)).transpose();
    if let Ok(Some(plan)) = &mut now {
        plan.texts().for_each(|text| session.workspace().secrets.mask_in_place(text));
    }
    let job = revised(session.state(), now?, at_stop, choice)?;
    exec::check_can_commit(&job, session.workspace())?;
    let missing = if choice.force { Vec::new() } else { session.missing_work().await };
    if !missing.is_empty() {
        let (root, files) = (context.root().display(), terminal::clip(&missing.join(", "), 400));
        return refuse(format!(
            "{root} lacks the work of the finished phases: {files}. \
             Restore it, name another checkout with -C, or pass --force"
        ));
    }
    if let Some(known) = &session.state().job {
        known.plan.changes_to(&job.plan).iter().for_each(|change| terminal::warn(&format!("plan: {change}")));
    }
    saved.plan = file.map(|file| plan::stored_path(context, &file)).or(saved.plan);
    let saved = Saved { flags: context.flags.clone(), ..saved };
    std::fs::remove_file(folder.path().join(PLAN_AT_STOP)).ok();
    folder.change_meta(|meta| {
        (meta.workspace, meta.exit, meta.options) = (context.root().into(), None, saved.to_json())
    })?;
    if !context.places.runs().knows(&folder) {
        context.places.runs().register(&folder);
    }
    Ok(exec::drive(context, &options, session, job).await?.print(context))
}

/// The run's own flags under the new ones, and the checkout to go on in.
pub fn surroundings(context: &Context, folder: &RunFolder) -> anyhow::Result<Context> {
    let (meta, store) = (folder.meta()?, context.places.runs());
    let mut earlier = Saved::of(&meta).flags;
    // A folder that came from elsewhere does not get to loosen the sandbox here.
    if !store.knows(folder) {
        earlier = Options {
            model: earlier.model,
            base_url: earlier.base_url,
            api: earlier.api,
            tool_calls: earlier.tool_calls,
            effort: earlier.effort,
            prices: earlier.prices,
            window: earlier.window,
            policy: earlier.policy,
            keep_last: earlier.keep_last,
            sandbox: earlier.sandbox.filter(|level| *level == coppice_sandbox::Level::ReadOnly),
            protect: earlier.protect,
            ..Options::default()
        };
    }
    let stays = !context.is_folder_given && store.owns(folder) && meta.workspace.is_dir();
    let directory = match context.root() {
        _ if stays => meta.workspace.join(&meta.subfolder),
        root if root.join(&meta.subfolder).canonicalize().is_ok_and(|real| real.starts_with(root))
            && root.join(".git").exists() =>
        {
            root.join(&meta.subfolder)
        }
        _ => context.folder.clone(),
    };
    Context::new(context.flags.over(&earlier), Some(directory), context.json)
}

fn revised(state: &State, now: Option<Plan>, at_stop: Option<Plan>, choice: &Choice) -> anyhow::Result<Job> {
    let Some(known) = &state.job else {
        return refuse("this run was stopped before it began; start it again with `agent exec`");
    };
    let plan = match (now, at_stop) {
        (None, _) => known.plan.clone(),
        (Some(now), None) => now,
        (Some(now), Some(at_stop)) => known.plan.with_edits(&at_stop, now),
    };
    let mut job = Job { revises: true, ..exec::job(known.kind, plan, choice)? };
    if job.verify.is_empty() {
        job.verify = known.verify.clone();
    }
    job.commit |= known.commit;
    // A choice of phases holds until they are done. Then the run goes on with those after them.
    if let (None, Some(chosen)) = (&job.chosen, &known.chosen) {
        let phases = state.phases();
        let place = |at: &usize| job.plan.place_of(&known.plan.phases[*at]);
        let places: Vec<usize> = chosen.iter().filter_map(place).collect();
        let later = (places.iter().max().map_or(0, |last| last + 1)..job.plan.phases.len())
            .filter(|at| !job.plan.phases[*at].done);
        job.chosen = Some(if chosen.iter().all(|at| phases[*at].standing == PhaseState::Done) {
            later.collect()
        } else {
            places
        });
    }
    Ok(job)
}
