//! Names the kernel's functions.

/// The kernel's functions, in order of address.
pub struct KernelSymbols {
    /// Each with where its name begins.
    starts: Vec<(u64, u32)>,
    /// Each ends with a line break.
    names: String,
}

impl KernelSymbols {
    /// Empty if `kernel.kptr_restrict` hides the addresses.
    pub fn read() -> Self {
        Self::parse(&std::fs::read_to_string("/proc/kallsyms").unwrap_or_default())
    }

    fn parse(text: &str) -> Self {
        let mut symbols = Self { starts: Vec::new(), names: String::new() };
        for line in text.lines() {
            let mut words = line.split_ascii_whitespace();
            if let (Some(address), Some("t" | "T" | "w" | "W"), Some(name)) =
                (words.next(), words.next(), words.next())
                && let Ok(address @ 1..) = u64::from_str_radix(address, 16)
            {
                symbols.starts.push((address, symbols.names.len() as u32));
                symbols.names.extend([name, "\n"]);
            }
        }
        symbols.starts.sort_unstable();
        symbols
    }

    /// The function that holds `address`.
    pub fn name(&self, address: u64) -> Option<&str> {
        let after = self.starts.partition_point(|&(start, _)| start <= address);
        self.names[self.starts[..after].last()?.1 as usize..].lines().next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_addresses_and_data_name_nothing() {
        let symbols =
            KernelSymbols::parse("0000 T hidden\n30 t late\t[module]\n10 T early\n20 D data\n");
        assert_eq!(
            [0x5, 0x10, 0x2f, 0x40].map(|address| symbols.name(address)),
            [None, Some("early"), Some("early"), Some("late")]
        );
    }
}
