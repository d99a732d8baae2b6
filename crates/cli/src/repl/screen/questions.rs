//! The questions that a turn waits for.

use anstyle::Style;
use coppice_runtime::{Approval, Grant, Operation, PermissionRequest, Preview, Question, ResultId};

use super::Screen;
use crate::{
    lines,
    terminal::{BOLD, DIM, YELLOW},
};

pub struct OpenQuestion {
    call: ResultId,
    subject: Subject,
    /// What the user was typing for the model, which must not become the answer.
    draft: String,
}

enum Subject {
    Permission(Grant),
    /// The model's own, with its choices.
    Question(Vec<String>),
}

impl OpenQuestion {
    pub fn choices(&self) -> &'static str {
        match &self.subject {
            Subject::Permission(grant) if grant.is_for_one_address() => {
                "[y] once, [a] always for this address, [w] the whole network once, [n] no"
            }
            Subject::Permission(_) => "[y] once, [a] always for this, [n] no, or say what to do",
            Subject::Question(choices) if choices.is_empty() => "Your answer",
            Subject::Question(_) => "A number, or your own answer",
        }
    }
}

impl Screen {
    /// With nobody to ask, this gives the answer.
    pub(super) fn ask_permission(&self, request: &PermissionRequest) -> Option<Operation> {
        let PermissionRequest {
            call,
            subject,
            denial,
            preview,
        } = request;
        if !self.inner.borrow().keys.is_terminal() {
            return Some(Operation::Answer {
                call: *call,
                approval: Approval::No,
            });
        }
        self.line(YELLOW, subject);
        match preview {
            // All of it, since all of it would be written.
            Some(Preview::Diff(diff)) => {
                self.whole_diff(diff);
                self.inner.borrow_mut().previewed = Some(*call);
            }
            Some(Preview::Arguments(arguments)) => self.plain(&format!("    {arguments}")),
            None => {}
        }
        self.line(YELLOW, &lines::permission(denial));
        self.open_question(*call, Subject::Permission(denial.grant.clone()));
        None
    }

    /// Puts a question of the model to the user. With nobody to ask, this returns the answer.
    pub(super) fn ask_question(&self, call: ResultId, question: &Question) -> Option<Operation> {
        if !self.inner.borrow().keys.is_terminal() {
            return Some(Operation::Reply { call, text: None });
        }
        self.line(YELLOW, &format!("The model asks: {}", question.text));
        for (choice, number) in question.choices.iter().zip(1..) {
            self.line(Style::new(), &format!("  {number}. {choice}"));
        }
        self.open_question(call, Subject::Question(question.choices.clone()));
        None
    }

    fn open_question(&self, call: ResultId, subject: Subject) {
        let draft = self.take_draft();
        let question = OpenQuestion {
            call,
            subject,
            draft,
        };
        if !self.is_live {
            self.plain(question.choices());
        }
        self.inner.borrow_mut().question = Some(question);
        self.ring();
    }

    /// Gives the user back what they were typing.
    pub(super) fn close_question(&self) -> Option<OpenQuestion> {
        let question = self.inner.borrow_mut().question.take()?;
        self.set_draft(question.draft.clone());
        Some(question)
    }

    /// Takes a line as the answer. Says too whether the line is also a message for the model.
    pub(super) fn answer(&self, question: OpenQuestion, line: &str) -> (Operation, bool) {
        let (call, line) = (question.call, line.trim());
        let grant = match question.subject {
            Subject::Permission(grant) => grant,
            Subject::Question(choices) => {
                let number = line.parse::<usize>().ok();
                let chosen = number.and_then(|number| choices.get(number.checked_sub(1)?));
                let text = chosen.map_or(line, String::as_str);
                self.line(BOLD, &format!("> {text}"));
                let text = (!text.is_empty()).then(|| text.into());
                return (Operation::Reply { call, text }, false);
            }
        };
        let (approval, told) = match line.to_lowercase().as_str() {
            "y" | "yes" | "once" => (Approval::Once, "Allowed once."),
            "a" | "always" => (Approval::Always, "Allowed for this session."),
            "w" if grant.is_for_one_address() => {
                (Approval::WholeNetwork, "The whole network is allowed once.")
            }
            _ => (Approval::No, "Not allowed."),
        };
        self.line(DIM, told);
        let says_more = approval == Approval::No && line.chars().count() > "no".len();
        (Operation::Answer { call, approval }, says_more)
    }
}
