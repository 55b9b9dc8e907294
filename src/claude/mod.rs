//! Everything that depends on Claude Code's formats. Support for another agent would sit beside this module.

mod capture;
pub mod hook;
pub mod instructions;
mod observe;
pub mod registration;
mod slash;
pub mod statusline;
pub mod transcript;

use std::{env, path::PathBuf};

use retold_actors::home::path_variable;
use retold_schemas::protocol;

use crate::client::Client;

pub fn config_folder() -> PathBuf {
    path_variable("CLAUDE_CONFIG_DIR").unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".claude"))
}

/// Where Claude Code was started, for the programs that it runs. Their working directory follows a `cd`.
pub fn launch_folder() -> Option<PathBuf> {
    path_variable("CLAUDE_PROJECT_DIR")
}

/// A Claude Code started in the caller's folder.
pub fn running_in(client: &Client) -> protocol::Client {
    protocol::Client { launched_in: client.folder.clone(), config_folder: config_folder() }
}

/// Off for this run; or run by the plugin while `retold install` has registered the same thing.
pub fn should_stay_out() -> bool {
    env::var_os("RETOLD_OFF").is_some_and(|value| !value.is_empty() && value != "0")
        || (env::args_os().any(|argument| argument == "--plugin") && registration::hook_command().is_some())
}

/// The id of the memory that an MCP call saves, which the hook for that call can work out too.
pub fn memory_of_call(tool_use_id: &str) -> retold_schemas::Id {
    retold_schemas::Id::derive(&[&"mcp", &tool_use_id])
}
