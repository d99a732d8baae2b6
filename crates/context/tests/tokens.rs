//! The faster tokenizer counts exactly as `tiktoken-rs` does.

use coppice_context::tokens;
use fastrand::Rng;

/// Pieces that meet each branch of the vocabulary's pattern for splitting text.
const PIECES: &str = "the¦ The¦HTTPServer¦camelCase¦snake_case¦ don't¦I'LL¦'S¦'re¦'ſ¦7¦2024¦3.14159¦٣٤٥¦Ⅷ¦½¦\
    ¦ ¦   ¦\t¦\n¦\n\n¦\r\n¦\r¦ \n ¦\u{a0}¦\u{85}¦\u{b}¦\u{1c}¦\u{2028}¦\u{3000}¦\u{200d}¦\u{feff}¦\0¦\x1b[31m¦\
    /¦//¦);\n¦=>¦{\"a\": [1]}¦-----¦<|endoftext|>¦<|endofprompt|>¦é¦e\u{301}¦ǅ¦ʰ¦İß¦Привет¦Ωμέγα¦검증¦漢字¦\
    かなカナ¦مرحبا¦नमस्ते¦สวัสดี¦🙂¦👩‍👩‍👧¦🇰🇷¦\u{fffd}";

fn text(random: &mut Rng, pieces: &[&str]) -> String {
    let count = random.usize(..60);
    let piece = |_| match random.u8(..20) {
        0 => random.char(..'\u{20000}').to_string(),
        1 => random.char(..'\u{80}').to_string(),
        2 => String::from_iter((0..random.usize(..40)).map(|_| random.alphanumeric())),
        3 => pieces[random.usize(..pieces.len())].repeat(random.usize(..20)),
        _ => pieces[random.usize(..pieces.len())].into(),
    };
    (0..count).map(piece).collect()
}

#[test]
fn counts_equal_those_of_tiktoken_rs() {
    let reference = tiktoken_rs::o200k_base().expect("the vocabulary is built in");
    let pieces = Vec::from_iter(PIECES.split('¦'));
    let seeded = (0..2_000).map(|seed| text(&mut Rng::with_seed(seed), &pieces));
    let real = [
        "罨'ſ'ſ'resm",
        include_str!("../src/tokens.rs"),
        include_str!("../../../README.md"),
    ];
    let paragraphs = real.iter().flat_map(|it| it.split_inclusive("\n\n"));
    for text in seeded.chain(paragraphs.map(Into::into)) {
        assert_eq!(
            tokens::count(&text),
            reference.encode_ordinary(&text).len(),
            "{text:?}"
        );
    }
}
