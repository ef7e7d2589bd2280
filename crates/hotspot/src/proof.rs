//! Checks that the VM is laid out as it says, and as we take that.

use cupper_snapshot::{Caller, Memory, NativeUnwinder, Position, Snapshot, Stack};

use crate::sites::BlobKind;
use crate::{End, Frame, FrameKind, Name, Walker};

/// The VM installs and frees code meanwhile, so one method proves nothing.
const METHODS_TRIED: usize = 8;
const MOST_BLOBS: usize = 4000;

/// For walks that stay in generated code.
pub(crate) struct NoLibraries;

impl NativeUnwinder for NoLibraries {
    fn step(&mut self, _: &Position, _: &Stack) -> (Option<u32>, Caller) {
        (None, Caller::Unknown)
    }
}

/// Such as `java/lang/Class.forName`. `names` are all that the walker has numbered.
pub(crate) fn spell(frame: &Frame, names: &[Name]) -> String {
    match &names[frame.function as usize] {
        Name::Stub(name) => name.clone(),
        Name::Method { class, name, .. } => {
            String::from_utf8_lossy(&[class, &b"."[..], name].concat()).into()
        }
    }
}

impl<M: Memory + Clone> Walker<M> {
    /// Walks a new walker's first `snapshot`, whose innermost Java frames are known to be the methods
    /// `expected`, and reads some compiled code. The error says what was wrong.
    pub fn prove(mut self, snapshot: &Snapshot, expected: &[&str]) -> Result<(), String> {
        let mut frames = Vec::new();
        self.begin_batch();
        let end = self.walk(snapshot, &mut NoLibraries, 4 * expected.len(), &mut frames).end;
        frames.retain(|frame| frame.kind != FrameKind::Stub);
        let names = self.take_new_names();
        let found: Vec<_> =
            frames.iter().take(expected.len()).map(|frame| spell(frame, &names)).collect();
        if found != expected || matches!(end, End::Broken(_)) {
            return Err(format!("the stack {expected:?} reads as {found:?}"));
        }
        let verdicts = self.judge_compiled_code();
        if verdicts.len() > METHODS_TRIED / 2 && !verdicts.contains(&true) {
            return Err(
                "the debug information of compiled methods does not name those methods".into()
            );
        }
        Ok(())
    }

    /// For the first few compiled methods, whether their outermost scope is their own.
    fn judge_compiled_code(&mut self) -> Vec<bool> {
        let sites = &mut self.sites;
        let blobs =
            sites.code.heaps.iter().flat_map(|heap| heap.blobs(&sites.memory, &sites.layout.code));
        let blobs: Vec<_> = blobs.take(MOST_BLOBS).collect();
        let judge = |address| {
            let blob = sites.blob_at(address)?;
            let BlobKind::Compiled(nmethod) = blob.kind else { return None };
            let scope = match nmethod.pc_desc(&sites.memory, &sites.layout.nmethod, nmethod.code) {
                Ok(desc) => Some(desc.scope).filter(|&scope| scope != 0)?,
                Err(_) => return Some(false),
            };
            let outermost = sites
                .scopes(&blob, &nmethod, scope, &mut Vec::new())
                .map(|scopes| scopes.outermost.function);
            Some(
                outermost.is_ok()
                    && outermost
                        == sites.method_in(&blob, nmethod.method).map(|method| method.function),
            )
        };
        blobs.into_iter().filter_map(judge).take(METHODS_TRIED).collect()
    }
}
