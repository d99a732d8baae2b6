//! Masks text, by where it came from. A mask never spans lines, so line numbers stay true.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    ops::{Bound, Deref, Range},
    path::Path,
};

use coppice_sandbox::lock;

use super::{
    Known, Secrets, credential_files_in, files,
    found::{self, with_masks},
    readings, rules,
};

/// In bytes. A key of several lines counts line by line.
const LONGEST_SECRET: usize = 4096;

/// Where a text came from, which decides how much of it is hidden.
#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    /// The user, the model or Coppice wrote it. Only known secrets are masked, since the user may
    /// mean the model to have any other.
    Words,
    /// It is from this file. Whatever has the shape of a key or a token is masked too, and a
    /// credential file shows none of its values.
    File(&'a Path),
    /// A program printed it, so it may hold the lines of any file. The string is the command, or
    /// whatever else names the files that were read. If it names a credential file, the value of
    /// every name in such files is masked, since a command may print old lines or reshape them.
    Output(&'a str),
}

/// A value with texts that can hold secrets.
pub trait Maskable {
    /// The texts to mask.
    fn texts(&mut self) -> Vec<&mut String>;
}

impl Maskable for String {
    fn texts(&mut self) -> Vec<&mut String> {
        vec![self]
    }
}

/// A value whose texts have been masked. Only [`Secrets`] makes one.
#[derive(Clone, Debug)]
pub struct Masked<T = String>(T);

impl<T> Masked<T> {
    /// The value, to be changed or handed on.
    pub fn into_inner(self) -> T {
        self.0
    }

    /// One of the value's texts.
    pub fn part(&self, choose: impl FnOnce(&T) -> &str) -> Masked<&str> {
        Masked(choose(&self.0))
    }
}

impl Masked {
    /// Borrows the masked text.
    pub fn borrowed(&self) -> Masked<&str> {
        Masked(&self.0)
    }
}

impl<T> Deref for Masked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl Secrets {
    /// Puts `[secret:NAME]` in place of each secret. Call it before any cut, since half a secret is
    /// not recognized.
    pub fn mask<T: Maskable>(&self, value: T, source: Source) -> Masked<T> {
        self.mask_after(None, value, source)
    }

    /// Masks a value whose texts may quote one that is `done`. A long quote, which can be megabytes,
    /// is not searched again.
    pub fn mask_after<T: Maskable>(
        &self,
        done: Option<&Masked>,
        mut value: T,
        source: Source,
    ) -> Masked<T> {
        let known = self.known();
        for text in value.texts() {
            let quote = done.and_then(|done| long_quote(text, done)).unwrap_or(0..0);
            // The end goes first, so that the places before it stay true.
            for part in [quote.end..text.len(), 0..quote.start] {
                let masked = self.mask_across_nuls(&known, &text[part.clone()], source);
                if let Cow::Owned(masked) = masked {
                    text.replace_range(part, &masked);
                }
            }
        }
        Masked(value)
    }

    /// Takes from a text that is still arriving the part that can be masked now. Its last line stays
    /// behind if the next piece could complete a secret in it.
    pub fn take_complete(&self, arrived: &mut String) -> String {
        let start = arrived.rfind('\n').map_or(0, |at| at + 1);
        let near = arrived.floor_char_boundary(arrived.len().saturating_sub(LONGEST_SECRET));
        let line = arrived[start.max(near)..].replace('\0', "");
        let found = &self.known().found;
        let mut endings = line.char_indices().map(|(at, _)| &line[at..]);
        let is_open = endings.any(|ending| starts_any(ending, &found.values))
            || starts_any(
                line.trim_start_matches(readings::BOM).trim_start(),
                &found.lines,
            );
        let held = arrived.split_off(if is_open { start } else { arrived.len() });
        std::mem::replace(arrived, held)
    }

    /// UTF-16 has NULs between its letters, so each line is also tried without them. Only a line
    /// with a secret loses its NULs, since elsewhere they may be what separates names.
    fn mask_across_nuls<'a>(&self, known: &Known, text: &'a str, source: Source) -> Cow<'a, str> {
        let text = self.mask_text(known, text, source);
        if !text.contains('\0') {
            return text;
        }
        let plain = text.replace('\0', "");
        let masked = self.mask_text(known, &plain, source);
        let lines = plain.split('\n').zip(masked.split('\n'));
        let choose = |((plain, masked), line)| if masked == plain { line } else { masked };
        Vec::from_iter(lines.zip(text.split('\n')).map(choose))
            .join("\n")
            .into()
    }

    fn mask_text<'a>(&self, known: &Known, text: &'a str, source: Source) -> Cow<'a, str> {
        let mut text = Cow::from(text);
        let may_hold_lines = match source {
            Source::Words => false,
            Source::File(path) => known.files.contains_key(path),
            Source::Output(_) => true,
        };
        if may_hold_lines {
            text = known.lines.replace(text, is_whole_line);
        }
        text = known
            .values
            .replace(text, |before, after| !is_in_mask(before, after));
        if !matches!(source, Source::Words) {
            text = self.mask_shapes(text);
        }
        match source {
            Source::Output(names) if credential_files_in(names).next().is_some() => {
                let lines = text.split_inclusive('\n');
                String::from_iter(lines.map(|line| mask_settings(known, line))).into()
            }
            _ => text,
        }
    }

    fn mask_shapes<'a>(&self, text: Cow<'a, str>) -> Cow<'a, str> {
        let places = rules::find(&text);
        if places.is_empty() {
            return text;
        }
        lock(&self.matched_rules).extend(places.iter().map(|(_, name)| *name));
        with_masks(&text, places).into()
    }
}

/// Where `text` holds all of `done`. A short one is not looked for, since it could be half a secret.
fn long_quote(text: &str, done: &str) -> Option<Range<usize>> {
    let opening = done.as_bytes().get(..LONGEST_SECRET)?;
    let start = memchr::memmem::find(text.as_bytes(), opening)?;
    text[start..]
        .starts_with(done)
        .then(|| start..start + done.len())
}

/// Masks whatever a line gives as the value of a name from a credential file.
fn mask_settings<'a>(known: &Known, line: &'a str) -> Cow<'a, str> {
    if !line.contains('=') {
        return line.into();
    }
    let settings = files::settings_in(line.trim_end()).into_iter();
    let places = settings
        .map(|(name, place)| (place, name.trim_start_matches('-')))
        .filter(|(place, name)| {
            known.found.names.contains(*name) && !found::is_trivial(name, &line[place.clone()])
        });
    with_masks(line, places).into()
}

/// Whether one of the texts starts with `start`, and is longer.
fn starts_any(start: &str, texts: &BTreeMap<String, String>) -> bool {
    let mut later = texts.range::<str, _>((Bound::Excluded(start), Bound::Unbounded));
    !start.is_empty() && later.next().is_some_and(|(it, _)| it.starts_with(start))
}

/// Whether what stands between these two is a line of its own, as `cat`, `cat -n`, `grep` or `diff`
/// would print it.
fn is_whole_line(before: &str, after: &str) -> bool {
    let before = before.trim_end_matches(|c| c == ' ' || readings::BOM.contains(&c));
    let is_list_item = before.ends_with(" -");
    let after = after.trim_start_matches([' ', '\t']);
    (before.is_empty() || before.ends_with(['\n', '\t', ':', '-', '+', '<', '>']))
        && !is_list_item
        && (after.is_empty() || after.starts_with(['\r', '\n']))
}

/// Whether what stands between these two is part of a mask's name. A secret may be its own name, as
/// in `API_TOKEN=API_TOKEN`, and masking twice must change nothing.
fn is_in_mask(before: &str, after: &str) -> bool {
    const LONGEST_NAME: usize = 100;
    let is_name = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let near = &before[before.floor_char_boundary(before.len().saturating_sub(LONGEST_NAME))..];
    near.trim_end_matches(is_name).ends_with("[secret:")
        && after.trim_start_matches(is_name).starts_with(']')
}

#[cfg(test)]
mod tests {
    use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

    use super::*;
    use crate::text;

    fn random(rng: &mut fastrand::Rng, letters: &str, length: usize) -> String {
        let letters = Vec::from_iter(letters.chars());
        (0..length)
            .map(|_| letters[rng.usize(..letters.len())])
            .collect()
    }

    fn masked(secrets: &Secrets, text: &str, source: Source) -> String {
        secrets.mask(text.to_owned(), source).into_inner()
    }

    #[test]
    fn pieces_are_masked_as_their_whole_is() {
        for seed in 0..300 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            // With so few letters, the secrets overlap and start one another.
            let values = [8, 9, 12].map(|length| random(rng, "AB", length));
            let secrets = Secrets::default();
            values.iter().for_each(|value| secrets.add("KEY", value));
            let whole = (0..12).fold(String::new(), |text, _| {
                text + &random(rng, "AB é\n", 2) + &values[rng.usize(..3)]
            });
            let (mut arrived, mut shown) = (String::new(), String::new());
            for letter in whole.chars() {
                arrived.push(letter);
                if rng.bool() {
                    let complete = secrets.take_complete(&mut arrived);
                    shown += &masked(&secrets, &complete, Source::Words);
                }
            }
            shown += &masked(&secrets, &arrived, Source::Words);
            assert_eq!(shown, masked(&secrets, &whole, Source::Words), "{seed}");
        }
    }

    #[test]
    fn a_value_is_hidden_in_whichever_encodings_it_is_saved_and_printed() {
        let encodings = [UTF_8, UTF_16LE, UTF_16BE, WINDOWS_1252];
        let folder = tempfile::tempdir().expect("a temporary folder");
        for seed in 0..200 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let value = format!("Zq{}7Zq", random(rng, "abcdéü19!", 10));
            let mut save = |text: &str| {
                let encoding = encodings[rng.usize(..4)];
                let bom = ["", "\u{feff}"][usize::from(encoding != WINDOWS_1252 && rng.bool())];
                let text = text.replace('\n', ["\n", "\r\n"][rng.usize(..2)]);
                text::encode(&format!("{bom}{text}"), encoding).expect("Latin-1 letters")
            };
            let file = save(&format!("A_PASSWORD={value}\n# für die Prüfung\nB=Zq\n"));
            let copy = save(&format!("login with {value}\n"));
            std::fs::write(folder.path().join(".env"), &file).expect("a written file");
            let secrets = Secrets::gather(folder.path(), folder.path());
            let mut capture = coppice_sandbox::Capture::default();
            capture.push(&[&b"before:\n"[..], &file, b"\nafter: ", &copy].concat());
            let shown = masked(&secrets, &capture.into_text(), Source::Output(""));
            assert!(!shown.replace('\0', "").contains("Zq"), "{seed}: {shown:?}");
            assert!(shown.contains("A_PASSWORD=[secret:A_PASSWORD]"), "{seed}");
            assert!(secrets.are_in(&file) && secrets.are_in(&copy), "{seed}");
        }
    }

    #[test]
    fn masking_twice_changes_nothing() {
        let secrets = Secrets::default();
        secrets.add("MY_API_TOKEN", "API_TOKEN");
        let once = masked(&secrets, "use API_TOKEN", Source::Words);
        assert_eq!(once, "use [secret:MY_API_TOKEN]");
        assert_eq!(masked(&secrets, &once, Source::Words), once);
    }

    #[test]
    fn only_a_long_quote_of_masked_text_is_passed_over() {
        let secrets = Secrets::default();
        let [short, long] =
            [1, 400].map(|n| secrets.mask("made-up-1234\n".repeat(n), Source::Words));
        // A secret that is learned later shows which parts are searched.
        secrets.add("KEY", "made-up-1234");
        let around = |done: &Masked| {
            let text = format!("(made-up-1234) {}(made-up-1234)", **done);
            secrets
                .mask_after(Some(done), text, Source::Words)
                .into_inner()
        };
        assert_eq!(
            around(&long),
            format!("([secret:KEY]) {}([secret:KEY])", *long)
        );
        assert_eq!(
            around(&short),
            "([secret:KEY]) [secret:KEY]\n([secret:KEY])"
        );
    }

    #[test]
    fn nuls_stay_in_lines_without_a_secret() {
        let secrets = Secrets::default();
        secrets.add("KEY", "made-up-1234");
        let shown = masked(&secrets, "a\0b\0\nK=made-up-1234\0c\0", Source::Output(""));
        assert_eq!(shown, "a\0b\0\nK=[secret:KEY]\0c\0");
    }
}
