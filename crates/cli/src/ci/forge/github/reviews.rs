//! Reads people's reviews of a pull request, and posts the bot's own.

use std::ops::Range;

use coppice_runtime::Finding;
use serde_json::json;

use super::{GitHub, wire};
use crate::{
    ci::{
        bot::{BRANCHES, MARK, command_in},
        forge::{Order, Pull},
    },
    markdown,
};

/// A comment is quoted with so many of the lines that it was made on.
const LINES_QUOTED: usize = 4;

impl GitHub {
    fn reviews(&self, number: u64) -> anyhow::Result<Vec<wire::Review>> {
        self.api.list(&format!("pulls/{number}/reviews"))
    }

    /// On the bot's own pull request, each review but an approval asks for work. Elsewhere, it must
    /// have the command.
    pub(super) fn read_reviews(&self, pull: &Pull) -> anyhow::Result<Vec<Order>> {
        let comments = self
            .api
            .list::<wire::LineComment>(&format!("pulls/{}/comments", pull.number))?;
        let order = |review: wire::Review| {
            let body = review.body.unwrap_or_default();
            let own = comments
                .iter()
                .filter(|it| it.pull_request_review_id == Some(review.id));
            let has_command = own
                .clone()
                .map(|it| &it.body)
                .chain([&body])
                .any(|it| command_in(it).is_some());
            let is_meant = match &*review.state {
                "COMMENTED" | "CHANGES_REQUESTED" => {
                    has_command || pull.branch.starts_with(BRANCHES)
                }
                "APPROVED" => has_command,
                _ => false,
            };
            let parts = [without_command(&body).into()]
                .into_iter()
                .chain(own.map(quoted));
            let text = Vec::from_iter(parts).join("\n\n");
            (is_meant && !body.starts_with(MARK)).then(|| Order {
                id: format!("review-{}", review.id),
                author: wire::user(review.user.as_ref()),
                text: format!("Address this review.\n\n{}", text.trim()),
            })
        };
        Ok(self
            .reviews(pull.number)?
            .into_iter()
            .filter_map(order)
            .collect())
    }

    pub(super) fn post_review(
        &self,
        number: u64,
        commit: &str,
        findings: &[Finding],
    ) -> anyhow::Result<()> {
        let is_this = |it: &wire::Review| {
            it.commit_id.as_deref() == Some(commit)
                && it.body.as_ref().is_some_and(|body| body.starts_with(MARK))
        };
        // The lines of the diff are known only for the newest commit.
        let pull = self.api.get::<wire::Pull>(&format!("pulls/{number}"))?;
        if findings.is_empty()
            || pull.head.sha != commit
            || self.reviews(number)?.iter().any(is_this)
        {
            return Ok(());
        }
        // GitHub refuses a whole review for one comment outside the diff.
        let files = self
            .api
            .list::<wire::ChangedFile>(&format!("pulls/{number}/files"))?;
        let is_in_diff = |finding: &&Finding| {
            let file = files.iter().find(|file| file.filename == finding.path);
            let hunks = file
                .iter()
                .flat_map(|it| &it.patch)
                .flat_map(|patch| patch.lines());
            hunks
                .filter_map(new_lines)
                .any(|lines| lines.contains(&finding.line))
        };
        let comments = Vec::from_iter(findings.iter().filter(is_in_diff).map(|it| {
            let weight = if it.must_fix {
                "Must be fixed"
            } else {
                "Minor"
            };
            let body = format!(
                "**{weight}:** {}\n\n{}",
                markdown::line(&it.problem),
                markdown::item(&it.evidence)
            );
            json!({"path": it.path, "line": it.line, "side": "RIGHT", "body": body})
        }));
        if comments.is_empty() {
            return Ok(());
        }
        let body =
            format!("{MARK} -->\nCoppice's comment on this pull request has the whole review.");
        let review =
            json!({"commit_id": commit, "event": "COMMENT", "body": body, "comments": comments});
        self.api
            .change("POST", &format!("pulls/{number}/reviews"), &review)
    }
}

fn without_command(text: &str) -> &str {
    command_in(text).unwrap_or(text)
}

fn quoted(comment: &wire::LineComment) -> String {
    let line = comment.line.map(|it| format!(":{it}")).unwrap_or_default();
    let lines = Vec::from_iter(comment.diff_hunk.lines());
    let code = lines[lines.len().saturating_sub(LINES_QUOTED)..].join("\n");
    format!(
        "At {}{line}:\n{}\n{}",
        comment.path,
        markdown::fenced("diff", &code),
        without_command(&comment.body)
    )
}

/// The lines of the new file that a hunk covers, from its header `@@ -1,2 +3,4 @@`.
fn new_lines(header: &str) -> Option<Range<usize>> {
    let range = header
        .strip_prefix("@@ ")?
        .split(' ')
        .nth(1)?
        .strip_prefix('+')?;
    let (first, count) = range.split_once(',').unwrap_or((range, "1"));
    let first: usize = first.parse().ok()?;
    Some(first..first + count.parse::<usize>().ok()?)
}
