//! Checks README.md and the pages in docs/: their manifests must be valid, and their links must resolve.

mod clients;
mod links;
mod manifests;
mod page;
