//! The size of a compiled method's or stub's frame (`MacroAssembler::remove_frame`).

use cupper_snapshot::WORD;

/// The return address and the saved frame pointer.
const LINK_SIZE: u64 = 2 * WORD;

/// The frame size that a blob declares.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FrameSize {
    /// In bytes, with the return address. Zero if the blob's frames have no fixed size.
    pub bytes: u32,
    /// Whether the method can extend its frame to unpack value arguments. Each of its frames then
    /// stores its actual size.
    pub is_extensible: bool,
}

impl FrameSize {
    /// Returns the caller's stack pointer for the frame at `sp`, or None if the size is invalid.
    /// `read_slot` reads a word of the stack.
    #[inline]
    pub fn find_caller_sp<E>(
        self,
        sp: u64,
        read_slot: impl FnOnce(u64) -> Result<u64, E>,
    ) -> Result<Option<u64>, E> {
        let declared_size = u64::from(self.bytes);
        let mut size = declared_size;
        if self.is_extensible {
            // The size is below the declared frame's link, and excludes the link that is in use.
            let size_slot = sp.wrapping_add(declared_size).wrapping_sub(LINK_SIZE + WORD);
            size = read_slot(size_slot)?.wrapping_add(LINK_SIZE);
        }
        // A method has at most 255 arguments, but each can have many fields.
        let valid_sizes = declared_size.max(WORD)..declared_size + (1 << 16);
        Ok(valid_sizes.contains(&size).then(|| sp.wrapping_add(size)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_extensible_frame_has_the_size_that_it_stores() {
        let size = FrameSize { bytes: 48, is_extensible: true };
        let find_caller_sp = |stored_size| {
            size.find_caller_sp(1000, |slot| if slot == 1024 { Ok(stored_size) } else { Err(slot) })
        };
        let results = [32, 96, 16, 1 << 40].map(find_caller_sp);
        assert_eq!(results, [Ok(Some(1048)), Ok(Some(1112)), Ok(None), Ok(None)]);
    }
}
