//! Parses YAML and JSON as kubectl does, and keeps the line of each value.
//!
//! kubectl splits a file into documents itself, and parses each as YAML 1.1. Our parser implements YAML 1.2. So
//! [`scalar`] applies the 1.1 rules for values, and [`dialect`] finds the syntax that only kubectl rejects.

mod dialect;
mod error;
mod load;
mod node;
mod scalar;
mod split;

use std::rc::Rc;

pub use error::ParseError;
pub use node::YamlNode;

/// The size limit of a file, both before and after its aliases are expanded.
pub const MAX_MIB: usize = 16;
const MAX_VALUES: usize = 1_000_000;
const MAX_DEPTH: usize = 100;

/// Parsing continues after a broken document, but stops at the first exceeded limit.
pub fn documents(text: &str) -> impl Iterator<Item = Result<Rc<YamlNode>, ParseError>> {
    let (mut raw_documents, mut used, mut is_over) = (split::raw_documents(text), node::Size::default(), false);
    std::iter::from_fn(move || {
        let document = if is_over { None } else { raw_documents.next() }?;
        let document = document.and_then(|document| load::document(&document, &mut used));
        is_over = document.as_ref().is_err_and(|error| error.is_over_limit);
        Some(document)
    })
}

#[cfg(test)]
mod tests;
