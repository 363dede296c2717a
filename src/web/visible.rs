//! Others' text on a page: escaped, isolated, and with everything that could mislead in plain view.

use std::{fmt, io::Cursor, sync::LazyLock};

use askama::filters::{Html, HtmlSafe, escape};
use regex::Regex;
use serde_json::Value;
use unicode_security::skeleton;

/// Longer runs of white space become a badge. Ordinary indentation is shorter.
const PADDING_COLUMNS_MAX: usize = 40;
const PADDING_LINES_MAX: usize = 3;
const TAB_COLUMNS: usize = 4;

/// Indentation may make JSON this many times as long, and then add this much.
const GROWTH_MAX: usize = 3;
const GROWTH_BYTES_FREE: usize = 16 << 10;

const HIDDEN: &str = r"[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\uFFFC\U0001D159--[ \t\n]]";
const WORD: &str = r"[\p{L}\p{N}._@/--\p{Default_Ignorable_Code_Point}]";
const LATIN_LIKE: &str = r"[\p{Cyrillic}\p{Greek}\p{Armenian}\p{Cherokee}&&\p{L}]";
const JOINING: &str = r"[\p{Arabic}\p{Syriac}\p{Devanagari}\p{Bengali}\p{Gurmukhi}\p{Gujarati}
    \p{Oriya}\p{Tamil}\p{Telugu}\p{Kannada}\p{Malayalam}\p{Sinhala}\u064B-\u0652]";

/// Where a hidden character is part of ordinary writing: emoji, joiners and Japanese spacing.
/// Each pattern is tried on the character and its two neighbours.
static ORDINARY: LazyLock<Regex> = LazyLock::new(|| {
    compile(&format!(
        r"(?xs) ^(?: [\p{{Extended_Pictographic}}\p{{Emoji_Modifier}}\uFE0F] \u200D \p{{Extended_Pictographic}}
        | \p{{Extended_Pictographic}} [\uFE0E\uFE0F] . | [0-9\#*] \uFE0F \u20E3
        | {JOINING} [\u200C\u200D] {JOINING}
        | \p{{Han}} \p{{Variation_Selector}} .
        | [\p{{scx=Han}}\p{{scx=Hiragana}}\p{{scx=Katakana}}\uFF01-\uFF5E] \u3000 .
        | . \r \n )$"
    ))
});

/// The three flags that are spelt with tag characters. Any other tags could carry a message.
const FLAGS: &str = r"\U0001F3F4\U000E0067\U000E0062(?:\U000E0065\U000E006E\U000E0067|\U000E0073\U000E0063\U000E0074|\U000E0077\U000E006C\U000E0073)\U000E007F";

static NOTABLE: LazyLock<Regex> = LazyLock::new(|| {
    compile(&format!(
        r"{FLAGS}|(?:[ \t]|\r?\n){{4,}}|\p{{M}}{{5,}}|{HIDDEN}|{WORD}*{LATIN_LIKE}{WORD}*"
    ))
});

#[expect(clippy::unwrap_used, reason = "the patterns are constants")]
fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}

pub fn show(text: &str) -> impl HtmlSafe {
    Shown(text)
}

/// JSON with indentation, unless its nesting would make that many times the size.
pub fn indented(value: &Value) -> String {
    let compact = value.to_string();
    let mut room =
        Cursor::new(vec![0; compact.len() * GROWTH_MAX + GROWTH_BYTES_FREE].into_boxed_slice());
    match serde_json::to_writer_pretty(&mut room, value) {
        Ok(()) => String::from_utf8_lossy(&room.get_ref()[..room.position() as usize]).into(),
        Err(_) => compact,
    }
}

/// Others' text in a view, which a template can only write through [`show`].
#[derive(Clone, Default, PartialEq)]
pub struct Text(pub String);

impl<T: Into<String>> From<T> for Text {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl HtmlSafe for Text {}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Shown(&self.0).fmt(f)
    }
}

struct Shown<'a>(&'a str);

impl HtmlSafe for Shown<'_> {}

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (text, mut written) = (self.0, 0);
        f.write_str("<bdi>")?;
        for found in NOTABLE.find_iter(text) {
            plain(f, &text[written..found.start()])?;
            notable(f, &text[..found.start()], found.as_str(), &text[found.end()..])?;
            written = found.end();
        }
        plain(f, &text[written..])?;
        f.write_str("</bdi>")
    }
}

fn notable(f: &mut fmt::Formatter<'_>, before: &str, found: &str, after: &str) -> fmt::Result {
    let (Some(first), count) = (found.chars().next(), found.chars().count()) else { return Ok(()) };
    match first {
        '\u{1F3F4}' => plain(f, found),
        _ if first.is_ascii_whitespace() && count > 1 => padding(f, found),
        _ if count == 1 && !is_letter(first) => {
            let (left, right) = (before.chars().next_back(), after.chars().next());
            let context = String::from_iter([left.unwrap_or(' '), first, right.unwrap_or(' ')]);
            if ORDINARY.is_match(&context) { plain(f, found) } else { code_point(f, first) }
        }
        // Marks stacked on one letter can cover the lines around it.
        _ if !found.contains(is_letter) || is_stack(found) => {
            found.chars().try_for_each(|mark| code_point(f, mark))
        }
        _ => word(f, found),
    }
}

/// The Hangul fillers count as letters, and show nothing.
fn is_letter(character: char) -> bool {
    character.is_alphabetic()
        && !['\u{115F}', '\u{1160}', '\u{3164}', '\u{FFA0}'].contains(&character)
}

fn is_stack(text: &str) -> bool {
    static MARK: LazyLock<Regex> = LazyLock::new(|| compile(r"^\p{M}"));
    MARK.is_match(text)
}

fn padding(f: &mut fmt::Formatter<'_>, run: &str) -> fmt::Result {
    let [spaces, tabs, lines] = [' ', '\t', '\n'].map(|kind| run.matches(kind).count());
    if spaces + tabs * TAB_COLUMNS <= PADDING_COLUMNS_MAX && lines <= PADDING_LINES_MAX {
        return plain(f, run);
    }
    let kinds = [(spaces, "spaces"), (tabs, "tabs"), (lines, "line breaks")];
    let counted = kinds.iter().filter(|(count, _)| *count > 0);
    badge(f, counted.map(|(count, kind)| format!("{count} {kind}")).collect::<Vec<_>>().join(", "))
}

/// Beside Latin letters, a letter of another script that looks like one is flagged.
fn word(f: &mut fmt::Formatter<'_>, word: &str) -> fmt::Result {
    if !word.contains(|it: char| it.is_ascii_alphabetic()) {
        return plain(f, word);
    }
    for letter in word.split_inclusive(|_| true) {
        plain(f, letter)?;
        let resembles: String = skeleton(letter).collect();
        if !letter.is_ascii() && resembles.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            let code = letter.chars().next().map_or(0, u32::from);
            badge(f, format_args!("U+{code:04X}, not {resembles}"))?;
        }
    }
    Ok(())
}

fn code_point(f: &mut fmt::Formatter<'_>, character: char) -> fmt::Result {
    badge(f, format_args!("U+{:04X}", u32::from(character)))
}

fn badge(f: &mut fmt::Formatter<'_>, label: impl fmt::Display) -> fmt::Result {
    write!(f, r#"<span class="revealed" dir="ltr">[{label}]</span>"#)
}

fn plain(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    let Ok(escaped) = escape(text, Html);
    write!(f, "{}", escaped.0)
}

#[cfg(test)]
mod tests {
    use super::show;

    /// The text that a reader sees.
    fn seen(text: &str) -> String {
        super::compile("<[^>]*>").replace_all(&show(text).to_string(), "").into_owned()
    }

    #[test]
    fn markup_is_escaped() {
        assert_eq!(show("<b>&").to_string(), "<bdi>&#60;b&#62;&#38;</bdi>");
    }

    #[test]
    fn what_could_mislead_is_revealed() {
        for (text, shown) in [
            ("a\u{202E}b\u{200B}\0", "a[U+202E]b[U+200B][U+0000]"),
            ("\u{2800}\u{3164}\u{A0}\u{E0041}", "[U+2800][U+3164][U+00A0][U+E0041]"),
            ("a\u{200D}b\u{FE0F}\rc", "a[U+200D]b[U+FE0F][U+000D]c"),
            ("😀\u{FE0F}\u{FE0F}", "😀\u{FE0F}[U+FE0F]"),
            ("p\u{430}y.example", "p\u{430}[U+0430, not a]y.example"),
            (&format!("a{}DELETE", " ".repeat(5000)), "a[5000 spaces]DELETE"),
            ("a\n\n\n\n\nb", "a[5 line breaks]b"),
            (&format!("e{}", "\u{301}".repeat(5)), &format!("e{}", "[U+0301]".repeat(5))),
        ] {
            assert_eq!(seen(text), shown);
        }
    }

    #[test]
    fn ordinary_writing_is_left_alone() {
        let scotland = "🏴\u{E0067}\u{E0062}\u{E0073}\u{E0063}\u{E0074}\u{E007F}";
        for text in [
            "مَرْحَبًا بالعالم",
            "می\u{200C}خواهم",
            "こんにちは\u{3000}iPhoneを買う",
            "👩\u{200D}💻 ❤\u{FE0F} 1\u{FE0F}\u{20E3}",
            "Привет, я API-сервер",
            "fn main() {\r\n        one\n\n\ttwo",
            scotland,
        ] {
            assert_eq!(seen(text), text);
        }
    }
}
