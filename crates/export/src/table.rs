//! The table of hot methods.

use std::io::{self, Write};

use cupper_profile::{Profile, Unit};

use crate::{Style, printable};

pub(crate) fn write(profile: &Profile, style: Style, output: &mut impl Write) -> io::Result<()> {
    let series = style.series(profile);
    let total = series.total().amount;
    let percent = |weight| 100.0 * weight as f64 / total as f64;
    let hot = profile.hot_functions(series);
    let heading = match series.unit() {
        Unit::Nanoseconds => "Self time",
        Unit::Bytes => "Self size",
        Unit::Count => "Self count",
        Unit::Samples => "Samples",
    };
    writeln!(output, "{:>6} {:>6} {:>10}  Method", "Self", "Total", heading)?;
    for row in hot.iter().filter(|row| row.own > 0).take(style.rows.unwrap_or(usize::MAX)) {
        let (time, name) = (series.unit().format(row.own), printable(&row.function.name));
        writeln!(
            output,
            "{:5.1}% {:5.1}% {time:>10}  {name}",
            percent(row.own),
            percent(row.total)
        )?;
    }
    writeln!(output, "\n{}", printable(&series.trust.to_string()))
}

#[cfg(test)]
mod tests {
    use crate::View;
    use crate::tests::render;

    #[test]
    fn rows_fall_by_self_time_and_names_stay_text() {
        let text = render(
            View::Table,
            &[(vec!["main"], 250_000_000), (vec!["main", "\x1b[2J"], 750_000_000)],
        );
        let expected = [
            "  Self  Total  Self time  Method",
            " 75.0%  75.0%   750.0 ms  \\u{1b}[2J",
            " 25.0% 100.0%   250.0 ms  main",
        ];
        assert_eq!(text.lines().take(3).collect::<Vec<_>>(), expected);
    }
}
