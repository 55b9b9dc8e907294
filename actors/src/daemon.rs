//! The daemon's life: one for each home, from taking the lock to saving the views.

use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex},
    time::Duration,
};

use file_rotate::{ContentLimit, FileRotate, compression::Compression, suffix::AppendCount};
use ractor::Actor;
use retold_replay::{
    Layout, Store, archive,
    files::{self, At},
};
use tokio::{
    net::UnixListener,
    signal::unix::{SignalKind, signal},
};
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{LoadedByClient, Result, clock, home::Home, server, shared::Shared, supervisor::Supervisor, writer};

const DIAGNOSTICS_BYTES: usize = 1 << 20;

/// Returns `false` at once if this home already has a daemon.
pub fn run(home: &Home, exit_when_idle: bool, loaded_by_client: LoadedByClient) -> Result<bool> {
    keep_files_private();
    let Some(lock) = lock(home)? else { return Ok(false) };
    let outcome = serve(home, exit_when_idle, loaded_by_client);
    if let Err(error) = &outcome {
        // Without `files::write`, which needs room for a second copy.
        fs::write(home.fault(), error.to_string()).ok();
    }
    // Threads may still hold the store, so only the end of the process releases the lock.
    std::mem::forget(lock);
    outcome.map(|()| true)
}

/// The stores create their own files, with whatever the mask allows.
fn keep_files_private() {
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
}

/// `None` while a daemon holds it.
pub fn lock(home: &Home) -> Result<Option<File>> {
    files::make_dir(&home.folder)?;
    let file = File::options().append(true).create(true).mode(0o600).open(home.lock()).at(&home.lock())?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Ok(Err(error).at(&home.lock())?),
    }
}

/// Puts a backup in the place of the log, and returns its number of events. The daemon must be stopped.
pub fn restore(home: &Home, backup: &Path) -> Result<u64> {
    keep_files_private();
    let _lock = lock(home)?.ok_or("a daemon was started meanwhile; try again".to_owned())?;
    let events = archive::restore(&layout(home)?, backup, clock::now())?;
    files::remove(&home.fault())?;
    Ok(events)
}

/// Our own backups, oldest first.
pub fn backups(data: &Path) -> Vec<PathBuf> {
    let mut paths = files::entries(&Layout(data.into()).backups());
    paths.retain(|path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"daily-")));
    paths
}

fn serve(home: &Home, exit_when_idle: bool, loaded_by_client: LoadedByClient) -> Result<()> {
    fs::set_permissions(&home.folder, fs::Permissions::from_mode(0o700)).at(&home.folder)?;
    start_diagnostics(home)?;
    let shared = Arc::new(Shared::new(home.clone(), Store::open(layout(home)?)?, loaded_by_client));
    shared.reload_settings();
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).max_blocking_threads(24).enable_all().build();
    let (runtime, socket) = (runtime.at(&home.folder)?, home.socket()?);
    let outcome = runtime.block_on(async {
        Actor::spawn(None, Supervisor(shared.clone()), ()).await.map_err(|error| error.to_string())?;
        files::remove(&socket)?;
        let listener = UnixListener::bind(&socket).at(&socket)?;
        [home.fault(), home.told_fault()].iter().try_for_each(|path| files::remove(path))?;
        // After binding: a hook that finds no socket from here on has already spooled.
        writer::drain_soon(&shared);
        tracing::info!(pid = std::process::id(), events = shared.store.head().0, "started");
        let mut terminate = signal(SignalKind::terminate()).at(&socket)?;
        tokio::select! {
            () = server::serve(&shared, listener, exit_when_idle) => {}
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        files::remove(&socket)?;
        shared.ending.borrow().clone().unwrap_or(Ok(()))?;
        writer::drain().await
    });
    runtime.shutdown_timeout(Duration::from_millis(200));
    tracing::info!(clean = outcome.is_ok(), "stopping");
    outcome?;
    Ok(shared.store.save_views()?)
}

/// The data folder that the settings name. The store moves there if it was elsewhere and the place is free.
fn layout(home: &Home) -> Result<Layout> {
    let wanted = Layout(home.data(&home.settings().unwrap_or_else(|_| home.last_valid_settings())));
    let note = home.folder.join("data-folder");
    let former = Layout(files::read(&note)?.map_or_else(|| home.folder.clone(), PathBuf::from));
    if former != wanted {
        files::make_dir(&wanted.0)?;
        let parts = Layout::PARTS.map(|part| former.0.join(part)).into_iter().filter(|part| part.exists());
        // `mv` can cross file systems.
        if former.holds_a_store()
            && !wanted.holds_a_store()
            && !Command::new("mv").args(parts).arg(&wanted.0).status().at(&former.0)?.success()
        {
            return Err(format!(
                "cannot move the store from {} to {}; move it by hand",
                former.0.display(),
                wanted.0.display()
            )
            .into());
        }
        files::write(&note, wanted.0.as_os_str().as_encoded_bytes())?;
    }
    Ok(wanted)
}

/// Diagnostics carry ids and sizes, never captured text. So other crates are left out, and a panic is
/// reported by its place and not by its message.
fn start_diagnostics(home: &Home) -> Result<()> {
    let path = home.diagnostics();
    files::make_dir(path.parent().unwrap_or(&home.folder))?;
    let file = FileRotate::new(
        path,
        AppendCount::new(1),
        ContentLimit::BytesSurpassed(DIAGNOSTICS_BYTES),
        Compression::None,
        None,
    );
    let asked = std::env::var("RUST_LOG").ok().and_then(|filter| filter.parse::<Targets>().ok());
    let levels = [
        tracing::Level::TRACE,
        tracing::Level::DEBUG,
        tracing::Level::INFO,
        tracing::Level::WARN,
        tracing::Level::ERROR,
    ];
    let level = asked.and_then(|asked| levels.into_iter().find(|level| asked.would_enable("retold_actors", level)));
    let ours = Targets::new().with_target("retold_actors", level.unwrap_or(tracing::Level::INFO));
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(Mutex::new(file))
        .finish()
        .with(ours)
        .init();
    std::panic::set_hook(Box::new(|panic| tracing::error!(at = panic.location().map(ToString::to_string), "panic")));
    Ok(())
}
