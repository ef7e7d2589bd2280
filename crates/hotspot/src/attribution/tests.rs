//! Attributes pcs in a small compiled method, written for each CPU.

use cupper_snapshot::{Register, WORD};

use super::*;
use crate::frame_size::FrameSize;
use crate::sites::BlobKind;
use crate::stream::tests::Bytes;
use crate::tape::TAPES;

const CODE: u64 = 0x100;
const PCS: u64 = 0x200;
const SCOPES: u64 = 0x400;
const METADATA: u64 = 0x600;
const SCOPE_SIZE: u32 = 8;

const IS_AARCH64: bool = Register::LINK.is_some();
/// The flags after a comparison of 0 with 0, and of 1 with 0.
const EQUAL: u64 = if IS_AARCH64 { 0x6000_0000 } else { 0x44 };
const GREATER: u64 = if IS_AARCH64 { 0x2000_0000 } else { 0 };

/// The indices of the instructions. Each is inlined from a method of its own.
const COMPARE: usize = 0;
const BRANCH: usize = 1;
const GUARDED_LOAD: usize = 2;
const MERGED_LOAD: usize = 3;
const SWITCH: usize = 4;
const FIRST_CASE: usize = 5;
const SECOND_CASE: usize = 6;
const INSTRUCTIONS: [(&[u8], u32); 8] = [
    (&[0x48, 0x39, 0xd0], 0xeb01_001f), // cmp register 0, register 1
    (&[0x75, 0x03], 0x5400_0041),       // branch if not equal to MERGED_LOAD
    (&[0x48, 0x8b, 0x0b], 0xf940_0062),
    (&[0x48, 0x8b, 0x0b], 0xf940_0062),
    (&[0x41, 0xff, 0xe0], 0xd61f_0100), // jump to register 8
    (&[0x48, 0x8b, 0x0b], 0xf940_0062),
    (&[0x48, 0x8b, 0x0b], 0xf940_0062),
    (&[0xc3], 0xd65f_03c0), // return
];

fn encode_instructions(count: usize) -> Vec<u8> {
    let encode = |&(x86_64, aarch64): &(&[u8], u32)| match IS_AARCH64 {
        true => aarch64.to_le_bytes().to_vec(),
        false => x86_64.to_vec(),
    };
    INSTRUCTIONS[..count].iter().flat_map(encode).collect()
}

fn get_address(index: usize) -> u64 {
    CODE + encode_instructions(index).len() as u64
}

fn get_scope(index: usize) -> u32 {
    (index as u32 + 2) * SCOPE_SIZE
}

/// Returns the index of the instruction that is blamed for a pc at `index`, and whether that is imprecise.
fn attribute(index: usize, kind: PcKind, values: &[(u8, u64)], flags: u64) -> (usize, bool) {
    let layout = TAPES[0].layout.clone();
    let mut memory = vec![0; 0x800];
    let mut write = |address: u64, bytes: &[u8]| {
        memory[address as usize..][..bytes.len()].copy_from_slice(bytes);
    };
    // The sender and method index of a scope, with no bci and no frame state.
    let encode_scope = |sender, method| {
        [sender, method, 0, 0, 0, 0].map(|field| field + u8::from(layout.streams_skip_zero))
    };
    write(CODE, &encode_instructions(INSTRUCTIONS.len()));
    write(SCOPES + u64::from(SCOPE_SIZE), &encode_scope(0, 1));
    for index in 0..INSTRUCTIONS.len() {
        let desc = PCS + index as u64 * layout.nmethod.pc_desc_size;
        write(
            desc + layout.nmethod.pc_offset,
            &((get_address(index + 1) - CODE) as u32).to_le_bytes(),
        );
        write(desc + layout.nmethod.scope_decode_offset, &get_scope(index).to_le_bytes());
        write(
            SCOPES + u64::from(get_scope(index)),
            &encode_scope(SCOPE_SIZE as u8, index as u8 + 2),
        );
        write(METADATA + (index as u64 + 1) * WORD, &[index as u8 + 1]);
    }
    let code = CODE..get_address(INSTRUCTIONS.len());
    let nmethod = Nmethod::from_parts(code, METADATA, SCOPES, PCS, INSTRUCTIONS.len() as u64);
    let blob = Blob {
        address: CODE,
        size: 0x100,
        frame_size: FrameSize { bytes: 0, is_extensible: false },
        kind: BlobKind::Compiled(nmethod),
        first_batch: 0,
    };
    let mut registers = Registers::all(get_address(index), [0; Registers::COUNT]).with_flags(flags);
    for &(register, value) in values {
        registers.set(Register(register), Some(value));
    }
    let mut sites = Sites::new(Bytes(memory), layout);
    let attribution = sites.attribute_pc(&blob, &nmethod, &registers, kind, false).unwrap();
    assert_eq!(
        sites.attribute_pc(&blob, &nmethod, &registers, kind, false),
        Ok(attribution),
        "from the cache"
    );
    let blamed = (0..INSTRUCTIONS.len()).find(|&index| get_scope(index) == attribution.scope);
    (blamed.unwrap(), attribution.is_imprecise)
}

#[test]
fn an_interrupt_blames_the_previous_instruction_and_a_fault_its_own() {
    assert_eq!(attribute(SWITCH, PcKind::Skidded, &[], EQUAL), (MERGED_LOAD, false));
    assert_eq!(attribute(MERGED_LOAD, PcKind::Exact, &[], EQUAL), (MERGED_LOAD, false));
}

#[test]
fn the_entry_blames_its_own_instruction() {
    assert_eq!(attribute(COMPARE, PcKind::Skidded, &[], EQUAL), (COMPARE, false));
}

#[test]
fn the_flags_select_the_path_to_a_merge() {
    assert_eq!(attribute(MERGED_LOAD, PcKind::Skidded, &[], EQUAL), (GUARDED_LOAD, false));
    assert_eq!(attribute(MERGED_LOAD, PcKind::Skidded, &[(0, 1)], GREATER), (BRANCH, false));
    // These flags would take the branch, but its comparison did not set them.
    assert_eq!(attribute(MERGED_LOAD, PcKind::Skidded, &[], GREATER), (GUARDED_LOAD, false));
}

#[test]
fn a_merge_without_evidence_is_imprecise() {
    let candidate = |scope, methods_hash| Candidate {
        attribution: Attribution { scope, is_imprecise: false },
        methods_hash,
        edge: None,
        is_fallback: false,
    };
    let choose = |candidates: &[Candidate]| choose_candidate(candidates, |_| Err(Fault));
    assert_eq!(
        choose(&[candidate(1, 7), candidate(2, 8)]),
        Ok(Attribution { scope: 1, is_imprecise: true })
    );
    assert_eq!(
        choose(&[candidate(1, 7), candidate(2, 7)]),
        Ok(Attribution { scope: 1, is_imprecise: false })
    );
}

#[test]
fn an_indirect_jump_is_blamed_only_at_its_target() {
    for case in [FIRST_CASE, SECOND_CASE] {
        assert_eq!(
            attribute(case, PcKind::Skidded, &[(8, get_address(case))], EQUAL),
            (SWITCH, false)
        );
    }
    let to_first_case = [(8, get_address(FIRST_CASE))];
    assert_eq!(attribute(SECOND_CASE, PcKind::Skidded, &to_first_case, EQUAL), (FIRST_CASE, false));
}

#[test]
fn only_a_signal_has_skid() {
    let registers = Registers::all(CODE, [0; Registers::COUNT]);
    let get_kind = |registers, interrupted| PcKind::of(&Position { registers, interrupted });
    assert_eq!(get_kind(registers.with_flags(EQUAL), true), PcKind::Skidded);
    assert_eq!(get_kind(registers, true), PcKind::Exact);
    assert_eq!(get_kind(registers, false), PcKind::ReturnAddress);
    if !IS_AARCH64 {
        assert_eq!(get_kind(registers.with_flags(1 << 16), true), PcKind::Exact);
    }
}
