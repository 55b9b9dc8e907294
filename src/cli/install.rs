use anyhow::{Context, Result};
use retold_schemas::text;

use super::{
    Cli,
    args::{ImportSource, Install},
    service, terminal,
};
use crate::{
    claude::registration,
    import::{claude_mem, markdown, transcripts},
};

impl Cli {
    pub(super) fn install(&self, options: &Install) -> Result<()> {
        let rewrites = registration::plan(true, options.statusline)?;
        for rewrite in &rewrites {
            if !options.dry_run {
                rewrite.apply()?;
            }
            println!(
                "{} {} to {}",
                if options.dry_run { "Would add" } else { "Added" },
                rewrite.purpose,
                rewrite.path.display()
            );
        }
        if rewrites.is_empty() {
            println!("Already registered with Claude Code.");
        }
        if registration::mem_is_taken() {
            println!("You have a /mem of your own, which stays as it is.");
        }
        if options.statusline && registration::has_own_statusline() {
            println!("You have a status line of your own, which stays. Call `retold statusline` from it if you like.");
        }
        if options.service {
            println!("{}", service::install(&self.client.home, options.dry_run)?);
        }
        if options.dry_run {
            return Ok(());
        }
        if let Err(error) = self.fetch_model(false, None) {
            eprintln!("warning: {error:#}");
        }
        self.write_then_recall().context("the self-check failed")?;
        println!("Checked: what one conversation is told, the next one knows.");
        self.offer_imports();
        println!("\nRestart Claude Code to begin.");
        Ok(())
    }

    fn offer_imports(&self) {
        let (conversations, notes) = (transcripts::usual_files().len(), markdown::usual_files(&self.client).len());
        let sources = [
            (
                conversations > 0,
                text::count(conversations, "past conversation", "past conversations"),
                "transcripts",
                ImportSource::Transcripts { path: None },
            ),
            (
                notes > 0,
                text::count(notes, "instruction or memory file", "instruction and memory files"),
                "memory",
                ImportSource::Memory { path: None },
            ),
            (
                claude_mem::usual_file().exists(),
                "a claude-mem database".into(),
                "claude-mem",
                ImportSource::ClaudeMem { file: None, map: Vec::new() },
            ),
        ];
        for (_, found, command, source) in sources.into_iter().filter(|(is_there, ..)| *is_there) {
            let agrees = || {
                terminal::ask(&format!("Found {found}. Import? [Y/n]"))
                    .is_some_and(|answer| answer.is_empty() || terminal::is_yes(&answer))
            };
            if self.yes || !terminal::is_interactive() || !agrees() {
                println!("Found {found}; to import: retold import {command}");
            } else if let Err(error) = self.import(source, false) {
                eprintln!("warning: {error:#}");
            }
        }
    }

    pub(super) fn uninstall(&self) -> Result<()> {
        for rewrite in registration::plan(false, false)? {
            rewrite.apply()?;
            println!("Removed {} from {}", rewrite.purpose, rewrite.path.display());
        }
        service::uninstall()?.inspect(|removed| println!("{removed}"));
        self.client.stop()?;
        println!("Your memories stay in {}.", self.client.home.data(&self.client.settings()).display());
        Ok(())
    }
}
