//! What the listener of `net=` can ask for.

use std::io::{self, Read};

/// One command. None is answered, but by the output that it causes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    /// Run a collection.
    Collect,
    /// End the process, with no dump.
    Exit,
    /// Write the traces that are not yet written.
    DumpTraces,
    /// Write the counts, leaving out traces with less than this share.
    DumpSamples(f64),
    /// Turn sampling on or off, for the thread with this object id or for all.
    Sample(bool, Option<u32>),
    /// Zero the counts.
    Clear,
    /// Keep this many frames from now on.
    SetDepth(usize),
    /// No more commands follow.
    End,
    /// One that belongs to this mode.
    Lacking(&'static str),
    /// One with this tag, which HPROF does not have.
    Unknown(u8),
}

fn take<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

impl Command {
    /// Reads the next one. As in HPROF, the tag decides how long a known command is, whatever its
    /// heading says.
    pub fn read(input: &mut impl Read) -> io::Result<Self> {
        let [tag] = take(input)?;
        if tag == 0xff {
            return Ok(Self::End);
        }
        let (_sequence, length) = (take::<4>(input)?, u32::from_be_bytes(take(input)?));
        let mut cutoff = || take::<2>(input).and_then(|_flags| take(input)).map(f32::from_be_bytes);
        Ok(match tag {
            0x01 => Self::Collect,
            0x02 => Self::Lacking("heap=dump"),
            0x03 => cutoff().map(|_| Self::Lacking("heap=sites"))?,
            0x04 => Self::Lacking("heap=sites"),
            0x05 => Self::Exit,
            0x06 => Self::DumpTraces,
            0x07 => Self::DumpSamples(cutoff()?.into()),
            0x08 => match u16::from_be_bytes(take(input)?) {
                1 | 2 | 6 => Self::Lacking("heap=sites"),
                // Alone among all fields, this one is in the byte order of the JVM's machine.
                switch @ (3 | 4) => Self::Sample(
                    switch == 3,
                    Some(u32::from_ne_bytes(take(input)?)).filter(|&id| id != 0),
                ),
                5 => Self::Clear,
                7 => Self::SetDepth(u16::from_be_bytes(take(input)?).into()),
                _ => skip(input, length.saturating_sub(2), tag)?,
            },
            _ => skip(input, length, tag)?,
        })
    }
}

fn skip(input: &mut impl Read, length: u32, tag: u8) -> io::Result<Command> {
    io::copy(&mut input.take(length.into()), &mut io::sink()).map(|_| Command::Unknown(tag))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn an_unknown_command_leaves_the_next_one_whole(tag in 9..0xffu8, body: Vec<u8>, depth: u16) {
            let unknown = [&[tag, 0, 0, 0, 1], &(body.len() as u32).to_be_bytes()[..], &body].concat();
            let bytes = [&unknown[..], &[8, 0, 0, 0, 2, 0, 0, 0, 0, 0, 7], &depth.to_be_bytes()].concat();
            let input = &mut &bytes[..];
            prop_assert_eq!(Command::read(input).unwrap(), Command::Unknown(tag));
            prop_assert_eq!(Command::read(input).unwrap(), Command::SetDepth(depth.into()));
            prop_assert!(Command::read(input).is_err());
        }
    }
}
