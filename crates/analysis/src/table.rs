//! Tables for a terminal or for Markdown. Their last column is names, which are the user's text.

use cupper_export::printable;

#[derive(Clone, Copy, PartialEq)]
pub enum Markup {
    Plain,
    Markdown,
}

pub struct Table {
    pub title: String,
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

/// A longer name is cut in Markdown, where size is limited.
const LONGEST_NAME: usize = 200;

impl Table {
    pub fn render(&self, markup: Markup, most_rows: usize) -> String {
        let lines = || [&self.headings].into_iter().chain(self.rows.iter().take(most_rows));
        let figures = self.headings.len() - 1;
        let mut text = heading(markup, &self.title);
        if markup == Markup::Markdown {
            let headings: Vec<_> = self.headings.iter().map(|text| prose(markup, text)).collect();
            text += &format!("| {} |\n{}|---|\n", headings.join(" | "), "|--:".repeat(figures));
            for row in lines().skip(1) {
                text += &format!("| {} | {} |\n", row[..figures].join(" | "), code(&row[figures]));
            }
            return text;
        }
        let width =
            |column: usize| lines().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<_> = (0..figures).map(width).collect();
        for row in lines() {
            row.iter()
                .zip(&widths)
                .for_each(|(figure, &width)| text += &format!("{figure:>width$}  "));
            text += &(printable(&row[figures]) + "\n");
        }
        text
    }
}

pub fn heading(markup: Markup, title: &str) -> String {
    match markup {
        Markup::Plain => format!("\n{}\n", printable(title)),
        Markup::Markdown => format!("\n### {}\n\n", prose(markup, title)),
    }
}

/// A sentence that may hold the user's text.
pub fn prose(markup: Markup, text: &str) -> String {
    let escape = |c: char| {
        (markup == Markup::Markdown && "\\`*_[]<>|&#~$@!".contains(c))
            .then_some('\\')
            .into_iter()
            .chain([c])
    };
    printable(text).chars().flat_map(escape).collect()
}

fn code(name: &str) -> String {
    let mut name = printable(name);
    if let Some((cut, _)) = name.char_indices().nth(LONGEST_NAME) {
        name.replace_range(cut.., "…");
    }
    // Within a table nothing can keep these from ending the code, or the cell.
    if name.is_empty() || name.contains(['`', '|']) {
        prose(Markup::Markdown, &name)
    } else {
        format!("`{name}`")
    }
}

pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// The longest text that `render` makes of up to `most_rows` rows within `limit` bytes.
pub fn fit(limit: usize, most_rows: usize, render: impl Fn(usize) -> String) -> String {
    // A row takes more than eight bytes.
    let counts: Vec<_> = (1..=most_rows.min(limit / 8)).collect();
    let mut text = render(counts.partition_point(|&rows| render(rows).len() <= limit));
    if text.len() > limit {
        let end = text.as_bytes()[..limit].iter().rposition(|&byte| byte == b'\n');
        text.truncate(end.map_or(0, |end| end + 1));
    }
    text
}

/// How a command prints its tables.
#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Printing {
    /// The most rows in a table, or 0 for all
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 20)]
    rows: usize,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print Markdown, with as many rows as fit --max-bytes
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// The most Markdown to print
    #[arg(long, value_name = "BYTES", default_value_t = 8000, requires = "markdown")]
    max_bytes: usize,
}

impl Printing {
    pub fn most_rows(&self) -> usize {
        if self.rows == 0 { usize::MAX } else { self.rows }
    }

    /// `render` is given the most rows that a table may have.
    pub fn text(&self, render: impl Fn(Markup, usize) -> String) -> String {
        if self.markdown {
            fit(self.max_bytes, self.most_rows(), |rows| render(Markup::Markdown, rows))
        } else {
            render(Markup::Plain, self.most_rows())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(names: &[&str]) -> Table {
        let rows = names.iter().map(|name| vec!["1".into(), name.to_string()]).collect();
        Table { title: "<b>".into(), headings: vec!["N".into(), "Name".into()], rows }
    }

    #[test]
    fn names_stay_text_in_markdown() {
        assert_eq!(
            table(&["a.<init>", "x`|<i>\n"]).render(Markup::Markdown, 9),
            "\n### \\<b\\>\n\n| N | Name |\n|--:|---|\n| 1 | `a.<init>` |\n| 1 | x\\`\\|\\<i\\>\\\\n |\n"
        );
    }

    #[test]
    fn a_limit_is_kept_with_as_many_rows_as_fit() {
        let table = table(&["name"; 50]);
        for limit in 0..600 {
            let text = fit(limit, 50, |rows| table.render(Markup::Markdown, rows));
            assert!(
                text.len() <= limit && text.len() + "| 1 | `name` |\n".len() > limit,
                "{limit}: {text}"
            );
        }
    }
}
