//! The event log, the pure fold over it, and the views that can be rebuilt from it.
//!
//! This crate is internal to the `retold` binary. Its API may change in any release.

pub mod archive;
mod erase;
mod error;
pub mod failpoint;
pub mod files;
pub mod fold;
mod forest;
mod keywords;
mod layout;
mod lease;
mod log;
pub mod rank;
mod space;
mod store;
pub mod terms;
mod vectors;
mod views;
mod watermark;

pub use erase::Erasure;
pub use error::{Error, Result};
pub use layout::Layout;
pub use log::Log;
pub use space::Space;
pub use store::{Commit, Store};
pub use views::Views;

/// Under `--cfg retold_loom`, loom checks the very code that ships.
mod sync {
    #[cfg(retold_loom)]
    pub use loom::sync::{Condvar, Mutex};
    #[cfg(not(retold_loom))]
    pub use std::sync::{Condvar, Mutex};
}

/// A panic costs its actor a restart. It must not also close every lock that the actor held.
pub fn unpoisoned<T>(locked: std::sync::LockResult<T>) -> T {
    locked.unwrap_or_else(std::sync::PoisonError::into_inner)
}
