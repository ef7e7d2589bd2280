//! The tables in which `libjvm.so` describes itself (`share/runtime/vmStructs.hpp`).

use cupper_snapshot::{Fault, Memory};
use rustc_hash::FxHashMap;

use crate::stream::c_string;

const MOST_ENTRIES: u64 = 100_000;

/// A JVM whose layout is not understood.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this JVM is not supported: it does not describe {0}")]
pub struct Unsupported(pub String);

impl From<Fault> for Unsupported {
    fn from(_: Fault) -> Self {
        Self("itself in readable tables".into())
    }
}

/// The offsets of fields, the addresses of static fields, the sizes of types and the values of integer
/// constants, by name.
#[derive(Debug, Default)]
pub struct VmStructs(FxHashMap<Vec<u8>, u64>);

impl VmStructs {
    /// Reads the tables. `symbol` gives the address of a symbol that `libjvm.so` exports.
    pub fn read(
        memory: &impl Memory,
        symbol: impl Fn(&str) -> Option<u64>,
    ) -> Result<Self, Unsupported> {
        let variable = |name: &str| {
            let name = format!("gHotSpotVM{name}");
            Ok::<_, Unsupported>(memory.word(symbol(&name).ok_or(Unsupported(name))?)?)
        };
        // Each table ends with an entry that has no name.
        let entries = |table: &str, name_column: &str| {
            let (first, stride) =
                (variable(&format!("{table}s"))?, variable(&format!("{table}EntryArrayStride"))?);
            let name_offset = variable(&format!("{table}Entry{name_column}Offset"))?;
            Ok::<_, Unsupported>((0..MOST_ENTRIES).map_while(move |index| {
                let entry = first + index * stride;
                let mut name = Vec::with_capacity(64);
                c_string(memory, memory.word(entry + name_offset).ok()?, &mut name).ok()?;
                Some((entry, name))
            }))
        };

        let mut structs = Self::default();
        let size = variable("TypeEntrySizeOffset")?;
        for (entry, name) in entries("Type", "TypeName")? {
            structs.0.insert(name, memory.word(entry + size)?);
        }
        let [field, is_static, offset, address] = ["FieldName", "IsStatic", "Offset", "Address"]
            .map(|column| variable(&format!("StructEntry{column}Offset")));
        let (field, is_static, offset, address) = (field?, is_static?, offset?, address?);
        let mut field_name = Vec::new();
        for (entry, mut name) in entries("Struct", "TypeName")? {
            c_string(memory, memory.word(entry + field)?, &mut field_name)?;
            name.extend([&b"::"[..], &field_name].into_iter().flatten());
            let column = if memory.u32(entry + is_static)? == 0 { offset } else { address };
            structs.0.insert(name, memory.word(entry + column)?);
        }
        if let Ok(value) = variable("IntConstantEntryValueOffset") {
            for (entry, name) in entries("IntConstant", "Name")? {
                structs.0.insert(name, memory.u32(entry + value)?.into());
            }
        }
        Ok(structs)
    }

    /// The value for `Type::field`, `Type` or a constant. Names that JDKs have used for it are parted by `|`.
    pub fn find(&self, names: &str) -> Option<u64> {
        names.split('|').find_map(|name| self.0.get(name.as_bytes()).copied())
    }

    /// Like [`find`](Self::find), for what we cannot do without.
    pub fn get(&self, names: &str) -> Result<u64, Unsupported> {
        self.find(names).ok_or_else(|| Unsupported(names.replace('|', " or ")))
    }

    /// The address of the variable behind `-XX:NAME`.
    pub fn flag_address(&self, memory: &impl Memory, name: &str) -> Result<u64, Unsupported> {
        let get = |member: &str| self.get(&format!("JVMFlag{member}|Flag{member}"));
        let (first, count) = (memory.word(get("::flags")?)?, memory.word(get("::numFlags")?)?);
        let (size, name_field) = (get("")?, get("::_name")?);
        let mut found = vec![0; name.len() + 1];
        let flag = (0..count.min(MOST_ENTRIES)).map(|index| first + index * size).find(|flag| {
            let read =
                memory.word(flag + name_field).and_then(|text| memory.bytes(text, &mut found));
            read.is_ok() && found.strip_suffix(b"\0") == Some(name.as_bytes())
        });
        Ok(memory
            .word(flag.ok_or_else(|| Unsupported(format!("the flag {name}")))? + get("::_addr")?)?)
    }

    /// Returns the value of the string flag `-XX:NAME`, or None if it is unset or this JDK lacks it.
    pub fn read_string_flag(&self, memory: &impl Memory, name: &str) -> Option<Vec<u8>> {
        let pointer = memory.word(self.flag_address(memory, name).ok()?).ok()?;
        let mut value = Vec::new();
        (pointer != 0 && c_string(memory, pointer, &mut value).is_ok()).then_some(value)
    }
}
