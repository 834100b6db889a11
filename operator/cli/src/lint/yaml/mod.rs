//! YAML and JSON as kubectl reads them, with the line of each value.
//!
//! kubectl cuts a file into documents by itself, and gives each to a YAML 1.1 parser. The parser here is one of
//! YAML 1.2, so scalars are resolved in [`scalar`], and what only kubectl refuses is found in [`dialect`].

mod dialect;
mod fault;
mod load;
mod node;
mod scalar;
mod split;

use std::rc::Rc;

pub use fault::Fault;
pub use node::Node;

/// For a file, and for its text once aliases are expanded.
pub const MAX_MIB: usize = 16;
const MAX_VALUES: usize = 1_000_000;
const MAX_DEPTH: usize = 100;

/// A broken document does not hide those after it, but passing a limit ends the file.
pub fn documents(text: &str) -> impl Iterator<Item = Result<Rc<Node>, Fault>> {
    let (mut pieces, mut used, mut is_over) = (split::pieces(text), node::Size::default(), false);
    std::iter::from_fn(move || {
        let piece = if is_over { None } else { pieces.next() }?;
        let document = piece.and_then(|piece| load::document(&piece, &mut used));
        is_over = document.as_ref().is_err_and(|fault| fault.is_over_limit);
        Some(document)
    })
}

#[cfg(test)]
mod tests;
