//! The ELF libraries of the running process: unwinding through them, and naming their functions.
//!
//! The two are apart because they run at different times. An [`Unwinder`] works from loaded images
//! alone, so it may run while the VM waits. It numbers each [`Function`] that it meets, and a
//! [`Symbolizer`] names those later, from files if it can. Unwind tables that only a library's file
//! has are read apart from both, through a [`TableRequest`].

mod cfi;
mod demangle;
mod elf_file;
mod file_tables;
mod function_index;
mod image;
mod kernel;
mod symbolizer;
mod symtab;
mod unwinder;

pub use file_tables::{LoadedTables, TableRequest};
pub use kernel::KernelSymbols;
pub use symbolizer::Symbolizer;
pub use unwinder::{Function, Unwinder};
