//! Small classifiers on top of the embedded model. `cargo run --release --example fit` refits their weights from
//! `training/`, and is needed after any change to their inputs.

pub mod capture;
pub mod cues;
pub mod net;
pub mod pairs;
pub mod relevance;
pub mod sentences;
