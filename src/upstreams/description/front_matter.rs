//! The two parts of a description file.

use super::Problem;

/// The YAML, from the file's first line so that line numbers agree, and the Markdown after it.
pub fn split(text: &str) -> Result<(&str, String), Problem> {
    let text = text.trim_start_matches('\u{feff}');
    let (mut offset, mut is_open) = (0, false);
    for line in text.split_inclusive(['\n', '\r']) {
        match line.trim_end() {
            "---" | "..." if is_open => {
                let prose = text[offset + line.len()..].replace("\r\n", "\n").replace('\r', "\n");
                return Ok((&text[..offset], prose.trim_start_matches('\n').trim_end().to_owned()));
            }
            "---" => is_open = true,
            content if !is_open && !content.is_empty() => break,
            _ => {}
        }
        offset += line.len();
    }
    let message = match is_open {
        true => "the front matter is never closed by a `---` line",
        false => "the file must begin with a `---` line, which opens the YAML front matter",
    };
    Err(Problem::at(1, message))
}

/// The first paragraph, on one line. Headings are not paragraphs.
pub fn first_paragraph(prose: &str) -> String {
    let is_text = |line: &&str| !line.is_empty() && !line.starts_with('#');
    let lines = prose.lines().map(str::trim).skip_while(|line| !is_text(line));
    lines.take_while(is_text).collect::<Vec<_>>().join(" ")
}
