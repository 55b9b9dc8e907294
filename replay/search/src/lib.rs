//! Terms, keyword and vector indexes, and ranking.
//!
//! This crate is internal to the `retold` binary. Its API may change in any release.

mod error;
mod forest;
mod glossary;
mod keywords;
pub mod passage_vectors;
pub mod passages;
pub mod rank;
mod sketch;
mod space;
pub mod terms;
mod vectors;
mod views;

pub use error::{Error, Result};
pub use space::Space;
pub use vectors::Probe;
pub use views::Views;
