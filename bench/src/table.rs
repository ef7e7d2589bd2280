//! The one Markdown table, whose rows are printed as they are measured.

#[derive(Default)]
pub struct Table {
    group: &'static str,
}

impl Table {
    /// Parts that follow each other can share a heading.
    pub fn group(&mut self, heading: &'static str) {
        if self.group.is_empty() {
            println!(
                "| Measurement | cupper | async-profiler | JDK | Ratio |\n|---|--:|--:|--:|--:|"
            );
        }
        if std::mem::replace(&mut self.group, heading) != heading {
            println!("| **{heading}** | | | | |");
        }
    }

    /// `figures` are in the order of the columns. One that is missing or NaN leaves its cell empty.
    pub fn row(&self, label: &str, unit: &str, figures: impl IntoIterator<Item = f64>) {
        println!("| {label} | {} |", cells(unit, figures).join(" | "));
    }
}

fn cells(unit: &str, figures: impl IntoIterator<Item = f64>) -> [String; 4] {
    let mut figures = figures.into_iter();
    let [ours, theirs, jdks] = [(); 3].map(|()| figures.next().filter(|figure| figure.is_finite()));
    let ratio = ours.zip(theirs.or(jdks)).map(|(ours, peers)| peers / ours);
    let ratio = ratio.filter(|ratio| ratio.is_finite());
    [(ours, unit, 3), (theirs, unit, 3), (jdks, unit, 3), (ratio, "x", 2)].map(
        |(figure, unit, digits)| figure.map(|it| rounded(it, digits) + unit).unwrap_or_default(),
    )
}

/// To that many significant digits, but for the digits before the point, which all stay.
pub fn rounded(figure: f64, digits: usize) -> String {
    let whole_digits = figure.abs().log10().floor() + 1.0;
    let decimals = if figure == 0.0 { 0 } else { (digits as f64 - whole_digits) as usize };
    format!("{figure:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::cells;

    #[test]
    fn the_ratio_is_of_the_first_peer_that_has_a_figure() {
        assert_eq!(cells(" s", [2.0, 41.62, 0.5]), ["2.00 s", "41.6 s", "0.500 s", "21x"]);
        assert_eq!(cells(" s", [1200.4, f64::NAN, 300.1]), ["1200 s", "", "300 s", "0.25x"]);
        assert_eq!(cells("", [0.0, 0.0]), ["0", "0", "", ""]);
        assert_eq!(cells("%", [100.0]), ["100%", "", "", ""]);
    }
}
