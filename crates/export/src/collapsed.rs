//! Collapsed stacks: `root;caller;leaf 12`.

use std::io::{self, Write};

use cupper_profile::Profile;

use crate::{PathText, Style, printable};

pub(crate) fn write(profile: &Profile, style: Style, output: &mut impl Write) -> io::Result<()> {
    let series = style.series(profile);
    let names: Vec<_> =
        profile.functions().map(|function| printable(&function.name).replace(';', ":")).collect();
    let mut count = series.counting();
    let (mut text, mut result) = (PathText::new(b';'), Ok(()));
    profile.walk(series, |path| {
        let stack = text.of(&path, |frame, text| {
            text.extend_from_slice(names[frame.function as usize].as_bytes());
            if frame.line > 0 {
                let _ = write!(text, ":{}", frame.line);
            }
        });
        let number = if style.total { path.weight.amount } else { count(path.weight) };
        if number > 0 && result.is_ok() {
            result = output.write_all(stack).and_then(|()| writeln!(output, " {number}"));
        }
    });
    result
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use crate::View;
    use crate::tests::render;

    #[test]
    fn names_cannot_break_the_format() {
        let text = render(View::Collapsed, &[(vec!["b"], 10), (vec!["a;\n\x1b", "c d"], 30)]);
        assert_eq!(text, "a:\\n\\u{1b};c d 3\nb 1\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn each_root_keeps_its_weight_to_within_an_interval(stacks in prop::collection::vec(("[ab]", "[a-z]", 0..25u64), 0..60)) {
            let named: Vec<_> = stacks.iter().map(|(root, leaf, weight)| (vec![root.as_str(), leaf.as_str()], *weight)).collect();
            let text = render(View::Collapsed, &named);
            for root in ["a", "b"] {
                let weight: u64 = stacks.iter().filter(|stack| stack.0 == root).map(|stack| stack.2).sum();
                let lines = text.lines().filter(|line| line.starts_with(root));
                let shown: u64 = lines.map(|line| line[4..].parse::<u64>().unwrap()).sum();
                prop_assert!((shown * 10).abs_diff(weight) < 10);
            }
        }
    }
}
