//! The daemon: a supervisor, the actors that consume the log, and the providers they call.
//!
//! This crate is internal to the `retold` binary. Its API may change in any release.

pub mod classify;
pub mod clock;
pub mod daemon;
pub mod embedding;
mod error;
mod extract;
mod health;
pub mod home;
mod http;
mod inject;
pub mod markdown;
pub mod model;
mod providers;
pub mod recall;
mod requests;
mod server;
mod shared;
pub mod spool;
mod supervisor;
mod sync;
mod workers;
mod writer;

pub use error::{Error, Result};
pub use retold_replay::files;

/// The files that the agent loads by itself, each path with its text, given its checkout.
pub type LoadedByClient = fn(&retold_schemas::protocol::Client, &std::path::Path) -> Vec<(String, String)>;

/// The release. Tests set `RETOLD_TEST_VERSION` to play an older or newer one.
pub fn version() -> retold_schemas::protocol::Version {
    let version = std::env::var("RETOLD_TEST_VERSION").unwrap_or_else(|_| env!("CARGO_PKG_VERSION").into());
    let mut numbers = version.split(['.', '-']).map(|number| number.parse().unwrap_or(0));
    std::array::from_fn(|_| numbers.next().unwrap_or(0))
}
