//! What a title says: its place in a series, and whether it is finished or is no work at all.

use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::UnicodeNormalization;

pub(crate) fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid built-in pattern")
}

const NAMES: &str = "phase|stage|step|task|milestone|prompt|sprint|wave|iteration|\
    fase|etapa|paso|passo|tarea|tarefa|étape|schritt|\
    단계|스텝|페이즈|스테이지|마일스톤|태스크|작업|프롬프트|阶段|階段|步骤|步驟|任务|任務|里程碑|フェーズ|フェイズ|ステップ|ステージ|タスク|マイルストーン|段階|手順";
const NUMBER: &str = r"[0-9]+(?:\.[0-9]+)*(?:-?[a-z]\b)?|[一二三四五六七八九十]+";

static NAME_FIRST: LazyLock<Regex> = LazyLock::new(|| {
    let letters =
        r"(?:(?-i:[IVX]+|[A-Z][0-9]*)|one|two|three|four|five|six|seven|eight|nine|ten)\b";
    pattern(&format!(
        r"(?i)^(?:({NAMES})[ #-]*({NUMBER})|({NAMES})[ -]+({letters})|(?-i:(M)-?([0-9]+(?:\.[0-9]+)?[a-z]?)\b))"
    ))
});
static NUMBER_FIRST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r"^(?:第|제)? ?({NUMBER}) ?(단계|阶段|階段|步|段階|フェーズ|ステップ)"
    ))
});
/// Emoji, a ticked box, or a section number such as `2.1`.
static ORNAMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:\[[ xX]\]|[0-9]\x{fe0f}?\x{20e3}|[^\p{L}\p{N}])*"));
static SECTION_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[0-9]+(?:\.[0-9]+)*[.)]? +"));
/// What follows the label when a title is about a phase, or about several.
static ABOUT_A_PHASE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)^(?:[-–~][0-9]|['’]s | *(?:(?:completion |exit |acceptance )?(?:check ?list|criteria)|",
        r"summary|recap|notes|",
        r"results|review|dependencies|deliverables|(?:완료 )?(?:체크리스트|기준|조건|후)|",
        r"요약|결과|チェックリスト|完了条件|总结|检查清单)\W*$)"
    ))
});
static DONE: LazyLock<Regex> = LazyLock::new(|| {
    let word = "(?:done|completed?|finished|shipped|merged|완료됨?|完了|完成|已完成|済)";
    let forms = [
        r"^\W*[✅✔✓☑]|^~~.*~~$|^\[x\]".into(),
        format!(r"[✅✔✓☑]\W*(?:{word}.*)?$"),
        format!(r"[(\[（【]{word}(?:[ ,:]+[^a-z)\]]*)?[)\]）】]"),
        format!(r"(?: [-–]+ |—) *{word}\W*$"),
    ];
    pattern(&format!("(?i){}", forms.join("|")))
});
static STATUS_DONE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?im)^\W*(?:status|상태|状态|状態|ステータス) *[:：]\W*(?:done|completed?|finished|",
        r"완료|完了|完成|已完成)\W*(?:[0-9(].*)?$"
    ))
});
static NOT_A_PHASE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)(?:(?:do|run) (?:it |them )?|everything )*(?:all at once|in one go|everything at once)|",
        r"전체를? ?한 ?번에|한 ?번에 ?착수|\bPR ?(?:wrap-?up|마감)"
    ))
});
static RECAP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)recap|summary|overview|check ?list|progress|status|timeline|dependenc|estimate|요약|",
        r"개요|체크리스트|진행 ?(?:상황|현황)|概要|概览|总结|進捗|",
        r"チェックリスト"
    ))
});
/// A section that explains a product or records the past, whatever its subheadings are called.
static NOT_A_PLAN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)^\W*(?:usage|installation|how it works|faq|troubleshooting|change ?log|history|tutorial|",
        r"quick ?start|getting started|사용법|설치 방법|使い方|使用方法)\W*$|",
        r"(?:command|api|cli) reference|list of commands|コマンド一覧|명령어 (?:목록|일람)|",
        r"命令(?:列表|参考)"
    ))
});
static COPY_PASTE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)복붙 ?(?:용 ?)?프롬프트|copy[- /&]*paste prompt|コピペ用?プロンプト")
});

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Label {
    /// The series: `phase`, `단계` and so on. Written after its number, a word is another series.
    pub series: String,
    pub number: String,
}

pub(crate) fn label(title: &str) -> Option<Label> {
    let title: String = ORNAMENT.replace(title, "").nfkc().collect();
    let read = |title: &str| {
        let (found, is_name_first) = NAME_FIRST
            .captures(title)
            .map(|found| (found, true))
            .or(NUMBER_FIRST.captures(title).map(|found| (found, false)))?;
        let mut parts = found
            .iter()
            .skip(1)
            .flatten()
            .map(|part| part.as_str().to_lowercase());
        let first = parts.next()?;
        let second = parts.next()?;
        let label = if is_name_first {
            Label {
                series: first,
                number: second,
            }
        } else {
            Label {
                series: format!("N{second}"),
                number: first,
            }
        };
        (!ABOUT_A_PHASE.is_match(&title[found.get(0)?.end()..])).then_some(label)
    };
    read(&title).or_else(|| read(&ORNAMENT.replace(&SECTION_NUMBER.replace(&title, ""), "")))
}

/// The number of a title such as `3. Add the parser`, or of a table cell that is only a number.
pub(crate) fn plain_number(title: &str) -> Option<String> {
    let title = ORNAMENT.replace(title, "");
    let number = title.split([' ', ':']).next()?.trim_end_matches(['.', ')']);
    (number.starts_with(|c: char| c.is_ascii_digit()) && number.len() <= 5)
        .then(|| number.to_lowercase())
}

/// A title without its label and marks, unless nothing would be left.
pub(crate) fn essence(title: &str) -> Option<String> {
    let title = DONE.replace_all(title.trim_matches('~'), "");
    let title = ORNAMENT.replace(&title, "");
    let rest = NUMBER_FIRST
        .replace(&NAME_FIRST.replace(&title, ""), "")
        .to_lowercase();
    Some(rest.trim_matches(|c: char| !c.is_alphanumeric()).to_owned())
        .filter(|rest| !rest.is_empty())
}

pub(crate) fn says_done(title: &str) -> bool {
    // In "Step 3 - Complete", the word is all the title that there is.
    let is_title = |mark: regex::Match| {
        mark.as_str().trim_start().starts_with(['-', '–', '—']) && essence(title).is_none()
    };
    DONE.find(title).is_some_and(|mark| !is_title(mark))
}

pub(crate) fn has_done_status(paragraph: &str) -> bool {
    STATUS_DONE.is_match(paragraph)
}

pub(crate) fn is_not_a_phase(title: &str) -> bool {
    // In a numbered series the words must be the title's subject: "Phase 2: Delete all at once" is
    // work.
    let subject = label(title).and_then(|_| essence(title));
    subject.map_or_else(
        || NOT_A_PHASE.is_match(title),
        |subject| {
            NOT_A_PHASE
                .find(&subject)
                .is_some_and(|found| found.start() == 0)
        },
    )
}

/// Whether a section is about the same work again, or is another way to do it.
pub(crate) fn is_aside(title: &str) -> bool {
    static ASIDE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?i)option|alternativ|approach [0-9a-z]\b|fallback|roll ?(?:back|out)|deploy|future|test|risk|",
            r"verif|manual|example|appendix|대안|롤백|테스트|검증|수동|예시"
        ))
    });
    is_recap(title) || ASIDE.is_match(title)
}

pub(crate) fn is_about_prerequisites(text: &str) -> bool {
    static BEFORE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?i)^\W*(?:pre-?requisites?|pre-?conditions?|requires|depends on|before you|사전|선행|",
            r"전제|前提)"
        ))
    });
    BEFORE.is_match(text)
}

pub(crate) fn is_recap(title: &str) -> bool {
    RECAP.is_match(title)
}

pub(crate) fn is_not_a_plan(title: &str) -> bool {
    NOT_A_PLAN.is_match(title)
}

pub(crate) fn is_copy_paste_prompt(title: &str) -> bool {
    COPY_PASTE.is_match(title)
}

static RUN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)^(?:(?:ok(?:ay)?|now|please|then|let's|go ahead and|(?:can|could|would) you)[ ,]+)*(?:run|",
        r"execute|implement|carry out|start|follow|do|work through)\b|",
        r"(?:실행|진행|구현|착수|수행|시작) ?(?:해|하자|하세요|시켜|",
        r"부탁)(?: ?(?:줘|주세요|줘요|라|봐|요|해))?[.! ]*$|(?:실행|착수)[.! ]*$"
    ))
});
static HOLDS_BACK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)n['’]t\b|\b(?:not|never|only|except|without|before|if|unless|(?:phase|step|",
        r"stage)s? *[0-9]|review|explain|summar\w+|lint\w*|check|on|over|against|by|you think)\b|",
        r"^do (?:you|we|i|the phases)\b|말고|하지 ?마|[0-9] ?단계|검토|설명|요약"
    ))
});

/// Whether a message that names a plan tells the agent to run all of it. When in doubt it does not.
pub fn asks_to_run(message: &str, plan_name: &str) -> bool {
    let message: String = message.replace(plan_name, "PLAN").trim().nfc().collect();
    let is_question = message.ends_with('?')
        && !["can you", "could you", "would you"]
            .iter()
            .any(|ask| message.to_lowercase().starts_with(ask));
    !message.contains('\n')
        && message.split_whitespace().count() <= 12
        && !is_question
        && RUN.is_match(&message)
        && !HOLDS_BACK.is_match(&message)
}
