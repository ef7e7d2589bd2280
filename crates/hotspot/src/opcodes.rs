//! Decodes bytecodes as HotSpot has rewritten them (JVMS 6.5, `share/interpreter/bytecodes.hpp`).

pub(crate) const IF_ACMPEQ: u8 = 165;
pub(crate) const IF_ACMPNE: u8 = 166;
pub(crate) const GOTO: u8 = 167;
pub(crate) const INVOKEVIRTUAL: u8 = 182;
pub(crate) const INVOKEINTERFACE: u8 = 185;
pub(crate) const INVOKEDYNAMIC: u8 = 186;
pub(crate) const BREAKPOINT: u8 = 202;
/// HotSpot's form of a signature-polymorphic call.
pub(crate) const INVOKEHANDLE: u8 = 233;

const LDC: u8 = 18;
const LDC_W: u8 = 19;
const ILOAD: u8 = 21;
const ALOAD_0: u8 = 42;
const IINC: u8 = 132;
const TABLESWITCH: u8 = 170;
const LOOKUPSWITCH: u8 = 171;
const RETURN: u8 = 177;
const GETFIELD: u8 = 180;
const PUTFIELD: u8 = 181;
const WIDE: u8 = 196;

/// Returns the standard opcode that HotSpot has rewritten to `opcode`, or [`INVOKEHANDLE`].
pub(crate) fn normalize_opcode(opcode: u8, has_value_types: bool) -> u8 {
    // Value types insert `fast_vgetfield` at 204 and `fast_vputfield` at 213.
    let inserted_count = match opcode {
        204..=212 if has_value_types => 1,
        213.. if has_value_types => 2,
        _ => 0,
    };
    match opcode - inserted_count {
        203..=210 | 234 => GETFIELD,
        211..=219 | 235 => PUTFIELD,
        // A fused form replaces only the first opcode of its pair.
        220..=223 | 236 => ALOAD_0,
        224..=226 | 237 => ILOAD,
        227 => INVOKEVIRTUAL,
        228 | 229 => LOOKUPSWITCH,
        230 => LDC,
        231 => LDC_W,
        232 => RETURN,
        standard => standard,
    }
}

pub(crate) fn is_invoke(opcode: u8) -> bool {
    matches!(opcode, INVOKEVIRTUAL..=INVOKEDYNAMIC | INVOKEHANDLE)
}

pub(crate) fn is_switch(opcode: u8) -> bool {
    matches!(opcode, TABLESWITCH | LOOKUPSWITCH)
}

/// Whether `opcode` is an array load, `getstatic`, `getfield` or `arraylength`.
pub(crate) fn is_heap_load(opcode: u8) -> bool {
    matches!(opcode, 46..=53 | 178 | GETFIELD | 190)
}

/// Whether `opcode` pushes a constant or a local variable.
pub(crate) fn is_push(opcode: u8) -> bool {
    matches!(opcode, 1..=45)
}

/// Whether `opcode` is arithmetic, a conversion, a comparison or an `if`.
pub(crate) fn is_computation(opcode: u8) -> bool {
    matches!(opcode, 96..=IF_ACMPNE | 198 | 199)
}

/// Whether `opcode` returns a value.
pub(crate) fn is_value_return(opcode: u8) -> bool {
    matches!(opcode, 172..RETURN)
}

/// Returns the length of an instruction with the standard `opcode`, unless that depends on its operands.
pub(crate) fn get_fixed_length(opcode: u8) -> Option<u16> {
    Some(match opcode {
        16 | LDC | ILOAD..=25 | 54..=58 | 169 | 188 => 2,
        17 | LDC_W | 20 | IINC | 153..=168 | 178..=184 | 187 | 189 | 192 | 193 | 198 | 199 => 3,
        INVOKEHANDLE => 3,
        197 => 4,
        INVOKEINTERFACE | INVOKEDYNAMIC | 200 | 201 => 5,
        TABLESWITCH | LOOKUPSWITCH | WIDE | BREAKPOINT.. => return None,
        _ => 1,
    })
}

/// Returns the bci and standard opcode of each instruction in `code`, which begins at bci 0.
/// Returns `None` if an instruction is truncated, or hidden by a breakpoint.
pub(crate) fn decode_opcodes(code: &[u8], has_value_types: bool) -> Option<Vec<(u16, u8)>> {
    let mut instructions = Vec::new();
    let mut bci = 0;
    while let Some(&raw_opcode) = code.get(bci) {
        let opcode = normalize_opcode(raw_opcode, has_value_types);
        instructions.push((bci as u16, opcode));
        let operands = (bci + 1).next_multiple_of(4);
        let read_operand = |index: usize| {
            let bytes = code.get(operands + 4 * index..)?.first_chunk()?;
            Some(i64::from(i32::from_be_bytes(*bytes)))
        };
        bci = match opcode {
            TABLESWITCH => {
                operands + 16 + 4 * usize::try_from(read_operand(2)? - read_operand(1)?).ok()?
            }
            LOOKUPSWITCH => operands + 8 + 8 * usize::try_from(read_operand(1)?).ok()?,
            WIDE if *code.get(bci + 1)? == IINC => bci + 6,
            WIDE => bci + 4,
            _ => bci + usize::from(get_fixed_length(opcode)?),
        };
    }
    (bci == code.len()).then_some(instructions)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::stream::tests::seeded;

    #[test]
    fn rewritten_opcodes_are_normalized_with_and_without_value_types() {
        for (plain, with_value_types, expected) in [
            (203, 203, GETFIELD),
            (210, 211, GETFIELD),
            (211, 212, PUTFIELD),
            (219, 221, PUTFIELD),
            (220, 222, ALOAD_0),
            (227, 229, INVOKEVIRTUAL),
            (229, 231, LOOKUPSWITCH),
            (233, 235, INVOKEHANDLE),
            (237, 239, ILOAD),
            (GOTO, GOTO, GOTO),
        ] {
            assert_eq!(normalize_opcode(plain, false), expected, "{plain}");
            assert_eq!(normalize_opcode(with_value_types, true), expected, "{with_value_types}");
        }
        assert_eq!([204, 213].map(|opcode| normalize_opcode(opcode, true)), [GETFIELD, PUTFIELD]);
    }

    #[test]
    fn operands_are_not_decoded_as_opcodes() {
        let code = [
            &[16, INVOKEVIRTUAL][..],
            &[TABLESWITCH, 0, 0, 0, 0, 9, 0, 0, 0, 5, 0, 0, 0, 6, 0, 0, 0, 180, 0, 0, 0, 182],
            &[WIDE, IINC, 1, 0, 0, 1],
            &[228, 0, 0, 0, 0, 9, 0, 0, 0, 1, 0, 0, 0, 46, 0, 0, 0, 46],
            &[208, 46, 0],
        ]
        .concat();
        let expected = [(0, 16), (2, TABLESWITCH), (24, WIDE), (30, LOOKUPSWITCH), (48, GETFIELD)];
        assert_eq!(decode_opcodes(&code, false).unwrap(), expected);
        assert_eq!(decode_opcodes(&code[..code.len() - 1], false), None);
        assert_eq!(decode_opcodes(&[BREAKPOINT, 0], false), None);
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn arbitrary_bytes_give_increasing_bcis_or_nothing(code: Vec<u8>, has_value_types: bool) {
            let instructions = decode_opcodes(&code, has_value_types).unwrap_or_default();
            prop_assert!(instructions.is_sorted_by(|left, right| left.0 < right.0));
        }
    }
}
