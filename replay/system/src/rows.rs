//! A file of rows of one width, which grows at its end. It is mapped, so the system can take its memory back.

use std::{
    fs::File,
    path::{Path, PathBuf},
    slice::ChunksExact,
};

use memmap2::{Mmap, MmapOptions};

use crate::files::{self, At, Result};

pub struct Rows {
    path: PathBuf,
    file: File,
    /// Longer than the file, since mapping anew makes every page fault again.
    map: Mmap,
    width: usize,
    count: usize,
}

impl Rows {
    /// Cuts the file at the first row that `take` refuses.
    pub fn open(path: &Path, width: usize, mut take: impl FnMut(usize, &[u8]) -> bool) -> Result<Self> {
        let file = files::private().read(true).write(true).create(true).open(path).at(path)?;
        let length = file.metadata().at(path)?.len() as usize;
        let mut rows =
            Self { path: path.into(), map: map(&file, length).at(path)?, file, width, count: length / width };
        rows.cut(rows.iter().enumerate().take_while(|(number, row)| take(*number, row)).count())?;
        Ok(rows)
    }

    pub fn cut(&mut self, count: usize) -> Result<()> {
        self.count = self.count.min(count);
        self.file.set_len((self.count * self.width) as u64).at(&self.path)
    }

    pub fn append(&mut self, rows: &[u8]) -> Result<()> {
        let end = self.count * self.width;
        files::write_at(&self.file, rows, end as u64).at(&self.path)?;
        if end + rows.len() > self.map.len() {
            self.map = map(&self.file, end + rows.len()).at(&self.path)?;
        }
        self.count += rows.len() / self.width;
        Ok(())
    }

    /// Writes the file again with only these rows. It has to be opened anew to see them.
    pub fn write_only(&self, kept: &[usize]) -> Result<()> {
        files::write_with(&self.path, |file| {
            kept.iter().try_for_each(|row| file.write_all(self.get(*row))).at(&self.path)
        })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes()[row * self.width..][..self.width]
    }

    pub fn iter(&self) -> ChunksExact<'_, u8> {
        self.bytes().chunks_exact(self.width)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.map[..self.count * self.width]
    }
}

fn map(file: &File, length: usize) -> std::io::Result<Mmap> {
    // SAFETY: only the daemon writes the file, and only past the rows that are read. Should something else cut it,
    // the daemon ends with SIGBUS, and the next one takes what is left.
    unsafe { MmapOptions::new().len(2 * length.max(1 << 16)).map(file) }
}
