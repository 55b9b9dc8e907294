use std::{io, path::PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {error}; check the free space and the permissions there", path.display())]
    Io { path: PathBuf, error: io::Error },
    #[error("the event log failed ({0}); check the free space and the permissions, or run `retold backup --restore`")]
    Log(#[from] fjall::Error),
    #[error("{0} is damaged; `retold backup --restore` brings back the latest backup")]
    Damaged(String),
    #[error("{} was written by a newer retold (format {found}) and was left untouched; upgrade retold", path.display())]
    NewerFormat { path: PathBuf, found: u32 },
    #[error("{} is not a whole retold backup; nothing was changed", .0.display())]
    NotABackup(PathBuf),
    #[error("the vector index failed ({0}); `retold replay` rebuilds it")]
    Index(#[from] arroy::Error),
    #[error("the model returned a vector that is zero, not a number, or of the wrong length")]
    BadVector,
}

impl From<heed::Error> for Error {
    fn from(error: heed::Error) -> Self {
        Self::Index(error.into())
    }
}
