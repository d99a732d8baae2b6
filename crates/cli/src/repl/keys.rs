//! The keyboard while the agent works: what is typed is collected unseen, and Ctrl-C is a key like
//! any other.

use std::io::{IsTerminal, stdin};

use rustix::termios::{self, LocalModes, OptionalActions, Termios};

const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";

pub enum Key {
    Line(String),
    Interrupt,
}

#[derive(Default)]
pub struct Keys {
    /// The terminal's own settings, if it is one.
    original: Option<Termios>,
    pub draft: Vec<u8>,
    escape: Vec<u8>,
    is_pasting: bool,
}

impl Keys {
    pub fn new() -> Self {
        Self {
            original: stdin()
                .is_terminal()
                .then(|| termios::tcgetattr(stdin()).ok())
                .flatten(),
            ..Self::default()
        }
    }

    pub fn is_terminal(&self) -> bool {
        self.original.is_some()
    }

    pub fn watch(&self) {
        if let Some(mut quiet) = self.original.clone() {
            quiet.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
            termios::tcsetattr(stdin(), OptionalActions::Now, &quiet).ok();
        }
    }

    pub fn restore(&self) {
        self.original
            .iter()
            .for_each(|original| _ = termios::tcsetattr(stdin(), OptionalActions::Now, original));
    }

    /// Reads up to the next line or Ctrl-C, without waiting. Whatever follows is left for the
    /// prompt.
    pub fn poll(&mut self) -> Option<Key> {
        let mut byte = [0];
        while self.is_terminal()
            && rustix::io::ioctl_fionread(stdin()).is_ok_and(|waiting| waiting > 0)
        {
            rustix::io::read(stdin(), &mut byte)
                .ok()
                .filter(|read| *read == 1)?;
            if let Some(key) = self.take(byte[0]) {
                return Some(key);
            }
        }
        // The Escape key alone starts no sequence.
        self.escape.clear();
        None
    }

    fn take(&mut self, byte: u8) -> Option<Key> {
        match byte {
            0x03 => return Some(Key::Interrupt),
            _ if byte == 0x1b || !self.escape.is_empty() => {
                self.escape.push(byte);
                if self.escape.len() > 2 && (0x40..=0x7e).contains(&byte) {
                    self.is_pasting =
                        self.escape == PASTE_START || (self.is_pasting && self.escape != PASTE_END);
                    self.escape.clear();
                }
            }
            b'\r' | b'\n' if self.is_pasting => self.draft.push(b'\n'),
            b'\r' | b'\n' => return Some(Key::Line(self.take_draft())),
            0x7f | 0x08 => while self.draft.pop().is_some_and(|byte| byte & 0xc0 == 0x80) {},
            0x15 => self.draft.clear(),
            b'\t' | 0x20.. => self.draft.push(byte),
            _ => {}
        }
        None
    }

    pub fn take_draft(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.draft)).into()
    }
}
