//! One embedding space: its cached vectors and their arroy index.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, RwLock},
};

use retold_schemas::Id;
use retold_system::{files, unpoisoned};
use rustc_hash::FxHashSet;

use crate::{
    Result,
    forest::Forest,
    rank::SAMPLED_FROM,
    vectors::{Probe, Vectors},
};

/// Up to about this many candidates, an exact scan is faster than the trees.
const SCAN_LIMIT: usize = if cfg!(test) { 500 } else { 200_000 };
const TWO_THREADS: usize = SCAN_LIMIT / 10;
const FROM_TREES: usize = 200;

pub struct Space {
    index_folder: PathBuf,
    vectors: RwLock<Vectors>,
    /// How many rows the index holds. `None` until it has been checked; locked while it changes.
    indexed: Mutex<Option<usize>>,
    /// The index with its row count, kept open only where searches can need it.
    forest: Mutex<Option<(Arc<Forest>, usize)>>,
}

impl Space {
    pub fn open(rows: &Path, index_folder: PathBuf, dimensions: usize) -> Result<Self> {
        files::make_dir(rows.parent().unwrap_or(rows))?;
        let vectors = Vectors::open(rows, dimensions)?.into();
        Ok(Self { index_folder, vectors, indexed: None.into(), forest: None.into() })
    }

    pub fn add(&self, new: &[(Id, Vec<f32>)]) -> Result<()> {
        unpoisoned(self.vectors.write()).add(new)
    }

    pub fn vector(&self, key: Id) -> Option<Vec<f32>> {
        let vectors = unpoisoned(self.vectors.read());
        vectors.row(key).map(|row| vectors.vector(row))
    }

    /// Those of the items whose key has no vector yet.
    pub fn lacking<T>(&self, items: impl Iterator<Item = T>, key: impl Fn(&T) -> Id) -> Vec<T> {
        let vectors = unpoisoned(self.vectors.read());
        items.filter(|item| vectors.row(key(item)).is_none()).collect()
    }

    /// The cosine of each item to the query; `None` where there is no vector. Among very many, only those
    /// that the trees or the sketches propose, that are not indexed yet, or that are `wanted` by position get one.
    pub fn cosines<T: Sync>(
        &self,
        query: &[f32],
        items: &[T],
        key: impl Fn(&T) -> Id + Sync,
        wanted: impl Fn(usize) -> bool + Sync,
    ) -> Vec<Option<f32>> {
        let (vectors, probe) = (&*unpoisoned(self.vectors.read()), Probe::new(query));
        let forest = unpoisoned(self.forest.lock()).clone().filter(|_| items.len() > SCAN_LIMIT);
        let proposed: Option<FxHashSet<Id>> = forest.and_then(|(forest, indexed)| {
            // Filtering costs more than it saves when most rows pass.
            let among = (items.len() < indexed / 2)
                .then(|| items.iter().filter_map(|item| Some(vectors.row(key(item))? as u32)).collect());
            let near = forest.nearest(query, FROM_TREES, among.as_ref()).ok()?.into_iter().map(|row| row as usize);
            Some(
                near.filter(|row| *row < vectors.count())
                    .chain(indexed..vectors.count())
                    .map(|row| vectors.key(row))
                    .chain(vectors.nearest(query, FROM_TREES))
                    .collect(),
            )
        });
        let scanned = |at, key: &Id| proposed.as_ref().is_none_or(|proposed| proposed.contains(key) || wanted(at));
        // In three tight loops, whose cache misses overlap; in one, each would wait for the last.
        let scan = |range: Range<usize>| -> Vec<Option<f32>> {
            let keys: Vec<Id> = items[range.clone()].iter().map(&key).collect();
            let rows: Vec<_> =
                range.zip(keys).map(|(at, key)| vectors.row(key).filter(|_| scanned(at, &key))).collect();
            rows.into_iter().map(|row| Some(vectors.cosine(&probe, row?))).collect()
        };
        if items.len() < TWO_THREADS {
            return scan(0..items.len());
        }
        let half = items.len() / 2;
        let (first, rest) = retold_system::side_by_side(|| scan(0..half), || scan(half..items.len()));
        [first, rest].concat()
    }

    /// The keys of the nearest vectors, or of nearly all of them, in a time that hardly grows with the space.
    pub fn nearest(&self, query: &[f32], count: usize) -> Vec<Id> {
        unpoisoned(self.vectors.read()).nearest(query, count)
    }

    /// The nearest keys by the trees alone, for measuring their recall.
    pub fn nearest_by_trees(&self, query: &[f32], count: usize) -> Result<Vec<Id>> {
        let (_building, vectors) = (unpoisoned(self.indexed.lock()), unpoisoned(self.vectors.read()));
        let rows = self.open_forest()?.nearest(query, count, None)?;
        Ok(rows.into_iter().map(|row| vectors.key(row as usize)).collect())
    }

    /// Brings the index up to date, rebuilding a damaged one. A build costs as much as the index is large, so a
    /// tail of one row in fifty is left to the exact scan.
    pub fn index(&self) -> Result<()> {
        let mut checked = unpoisoned(self.indexed.lock());
        let (keys, dimensions) = {
            let vectors = unpoisoned(self.vectors.read());
            if vectors.count() > SAMPLED_FROM {
                vectors.sketches();
            }
            if checked.is_some_and(|rows| vectors.count() <= rows + rows / 50) {
                return Ok(());
            }
            (vectors.keys(), vectors.dimensions)
        };
        let mut rows = checked.take().or_else(|| Forest::sealed_rows(&self.index_folder, &keys)).unwrap_or(0);
        if rows == 0 {
            self.delete_index()?;
        }
        if !keys.is_empty() {
            let forest = self.open_forest()?;
            if keys.len() > rows + rows / 50 {
                forest.grow(rows, &keys, dimensions, |row| unpoisoned(self.vectors.read()).vector(row as usize))?;
                rows = keys.len();
            }
            *unpoisoned(self.forest.lock()) = (rows > SCAN_LIMIT).then_some((forest, rows));
        }
        *checked = Some(rows);
        Ok(())
    }

    fn open_forest(&self) -> Result<Arc<Forest>> {
        let open = unpoisoned(self.forest.lock()).clone();
        open.map_or_else(|| Forest::open(&self.index_folder).map(Arc::new), |(forest, _)| Ok(forest))
    }

    pub fn index_is_sound(&self) -> bool {
        let checked = unpoisoned(self.indexed.lock());
        let keys = unpoisoned(self.vectors.read()).keys();
        checked.is_none_or(|rows| rows == 0 || Forest::sealed_rows(&self.index_folder, &keys) == Some(rows))
    }

    /// Keeps only some vectors, and drops the index, whose file would retain the others.
    pub fn reset(&self, keep: impl Fn(Id) -> bool) -> Result<()> {
        let mut checked = unpoisoned(self.indexed.lock());
        *checked = None;
        self.delete_index()?;
        unpoisoned(self.vectors.write()).retain(keep)
    }

    fn delete_index(&self) -> Result<()> {
        *unpoisoned(self.forest.lock()) = None;
        Ok(files::remove(&self.index_folder)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn among_many_keys_the_trees_the_tail_and_the_wanted_get_cosines() {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(7));
        let rows: Vec<_> =
            (0..2001).map(|_| (Id::random(), (0..16).map(|_| rng.f32() - 0.5).collect::<Vec<_>>())).collect();
        let space = Space::open(&folder.path().join("rows"), folder.path().join("index"), 16).unwrap();
        space.add(&rows[..2000]).and_then(|()| space.index()).and_then(|()| space.add(&rows[2000..])).unwrap();
        for first in [0, 1400] {
            let cosines = space.cosines(&rows[1500].1, &rows[first..], |(key, _)| *key, |at| at == 3);
            assert!(cosines[1500 - first] > Some(0.99) && cosines[2000 - first].is_some() && cosines[3].is_some());
            assert!(cosines.iter().flatten().count() <= 2 * FROM_TREES + 2);
        }
    }
}
