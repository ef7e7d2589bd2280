//! Finds the VM's core classes and the offsets of their fields, without JNI.

use cupper_snapshot::{Memory, WORD};

use crate::method::append_symbol;
use crate::stream::Stream;
use crate::{Layout, VmStructs};

const FIRST_VM_CLASS: &str = "vmClasses::_klasses[static_cast<int>(vmClassID::Object_klass_knum)]";
const MAX_VM_CLASSES: u64 = 256;
const MAX_FIELDS: u32 = 256;
/// The field flags that each add a number to the field's description (`share/oops/fieldInfo.hpp`):
/// `initialized`, `generic` and `contended`.
const OPTIONAL_ITEM_FLAGS: u32 = 0b10101;
/// Value types put three flags ahead of those. Two of them, `flat` and `null_marker`, add a number.
const VALUE_TYPE_OPTIONAL_ITEM_FLAGS: u32 = OPTIONAL_ITEM_FLAGS << 3 | 0b110;

/// The classes that the VM itself depends on, which it loads first.
pub(crate) struct Classes<'a, M> {
    pub vm: &'a VmStructs,
    pub memory: &'a M,
    pub layout: &'a Layout,
}

impl<M: Memory> Classes<'_, M> {
    /// Returns the address of the `InstanceKlass` for each of `names`.
    pub fn find<const N: usize>(&self, names: [&str; N]) -> Option<[u64; N]> {
        let first = self.vm.find(FIRST_VM_CLASS)?;
        let mut found = [0; N];
        for index in 0..MAX_VM_CLASSES {
            let class = self.memory.word(first + index * WORD).ok()?;
            let name = (class != 0)
                .then(|| self.read_symbol(class.wrapping_add(self.layout.method.klass_name)))
                .flatten();
            if let Some(position) =
                names.iter().position(|expected| name.as_deref() == Some(expected.as_bytes()))
            {
                found[position] = class;
            }
            if !found.contains(&0) {
                return Some(found);
            }
        }
        None
    }

    /// Returns the offset of the field `name`, which `class` must declare.
    pub fn field(&self, class: u64, name: &str) -> Option<u64> {
        let pool = self.read_pointer(class, "InstanceKlass::_constants")?;
        let has_name = |name_index: u32| {
            let slot = pool + self.layout.method.pool_size + u64::from(name_index) * WORD;
            self.read_symbol(slot).is_some_and(|symbol| symbol == name.as_bytes())
        };
        match self.read_pointer(class, "InstanceKlass::_fieldinfo_stream") {
            Some(stream) => self.find_offset_in_stream(stream, has_name),
            None => self.find_offset_in_array(class, has_name),
        }
    }

    /// From JDK 21 on, fields are in a compressed stream (`share/oops/fieldInfo.inline.hpp`).
    fn find_offset_in_stream(&self, array: u64, has_name: impl Fn(u32) -> bool) -> Option<u64> {
        let optional_item_flags = match self.layout.method.has_value_types {
            true => VALUE_TYPE_OPTIONAL_ITEM_FLAGS,
            false => OPTIONAL_ITEM_FLAGS,
        };
        let mut stream =
            Stream::new(self.memory, array + self.vm.find("Array<u1>::_data")?).ok()?;
        let mut next = || stream.unsigned(true).ok();
        let (declared_count, _injected_count) = (next()?, next()?);
        for _ in 0..declared_count.min(MAX_FIELDS) {
            let (name_index, _signature, offset, _access, flags) =
                (next()?, next()?, next()?, next()?, next()?);
            if has_name(name_index) {
                return Some(offset.into());
            }
            for _ in 0..(flags & optional_item_flags).count_ones() {
                next()?;
            }
        }
        None
    }

    /// Up to JDK 20, each field is six 16-bit numbers (`share/oops/fieldInfo.hpp`).
    fn find_offset_in_array(&self, class: u64, has_name: impl Fn(u32) -> bool) -> Option<u64> {
        const ENTRY_SIZE: u64 = 12;
        const NAME_INDEX: u64 = 2;
        const PACKED_OFFSET: u64 = 8;
        const TAG_BITS: u32 = 2;
        let array = self.read_pointer(class, "InstanceKlass::_fields")?;
        let first_entry = array + self.vm.find("Array<u2>::_data")?;
        let count =
            self.memory.u16(class + self.vm.find("InstanceKlass::_java_fields_count")?).ok()?;
        let entry =
            (0..u64::from(count)).map(|index| first_entry + index * ENTRY_SIZE).find(|entry| {
                self.memory.u16(entry + NAME_INDEX).is_ok_and(|name| has_name(name.into()))
            })?;
        Some((self.memory.u32(entry + PACKED_OFFSET).ok()? >> TAG_BITS).into())
    }

    fn read_pointer(&self, class: u64, field: &str) -> Option<u64> {
        self.memory.word(class + self.vm.find(field)?).ok()
    }

    fn read_symbol(&self, pointer: u64) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        append_symbol(self.memory, &self.layout.method, self.memory.word(pointer).ok()?, &mut text)
            .ok()?;
        text.pop().map(|_| text)
    }
}
