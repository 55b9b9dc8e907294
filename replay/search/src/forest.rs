//! The arroy index over a space's vectors. Its items are their row numbers.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use arroy::{Database, Reader, Writer, distances::Cosine};
use heed::{CommitOrAbort, Env, EnvOpenOptions, WithoutTls};
use rand::{SeedableRng, rngs::StdRng};
use retold_schemas::Id;
use roaring::RoaringBitmap;

use retold_system::{failpoint, files};

use crate::Result;

const TREES: usize = 16;
/// Real embeddings need far more than arroy's default; `cargo bench` reports the recall that this gives.
const SEARCH_K: NonZeroUsize = NonZeroUsize::new(16_000).expect("not zero");

pub struct Forest {
    folder: PathBuf,
    env: Env<WithoutTls>,
    database: Database<'static, Cosine>,
}

impl Forest {
    /// How many rows the index on disk holds, or `None` if it is damaged or was built from other vectors.
    /// LMDB trusts its file, and a cut one would crash the daemon, so this is asked before opening it.
    pub fn sealed_rows(folder: &Path, keys: &[Id]) -> Option<usize> {
        let stored = files::read(&folder.join("seal")).ok()??;
        let rows = stored.split(' ').next()?.parse().ok()?;
        (seal(folder, keys.get(..rows)?).ok()? == stored).then_some(rows)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        files::make_dir(folder)?;
        // SAFETY: only the daemon opens this folder, and it has checked the seal.
        let env = unsafe { EnvOpenOptions::new().read_txn_without_tls().map_size(64 << 30).open(folder) }?;
        let created = env.create_databases_and_commit(env.write_txn()?, |opener, txn| {
            opener.create_database(txn, None).map(CommitOrAbort::<_, ()>::Commit)
        });
        Ok(Self { folder: folder.into(), database: created?.unwrap_commit(), env })
    }

    /// Adds the rows from `first` on, so that the index holds all of `keys`.
    pub fn grow(&self, first: usize, keys: &[Id], dimensions: usize, vector: impl Fn(u32) -> Vec<f32>) -> Result<()> {
        let mut writer = Writer::new(self.database, 0, dimensions);
        writer.set_tmpdir(&self.folder);
        let mut txn = self.env.write_txn()?;
        // Appending packs the pages twice as densely, but can be done only before there are trees.
        let add = if first == 0 { Writer::append_item } else { Writer::add_item };
        (first as u32..keys.len() as u32).try_for_each(|row| add(&writer, &mut txn, row, &vector(row)))?;
        writer.builder(&mut StdRng::seed_from_u64(0)).n_trees(TREES).build(&mut txn)?;
        txn.commit()?;
        // A crash here leaves a seal that no longer fits, and the index is built again.
        failpoint::pass("index");
        Ok(files::write(&self.folder.join("seal"), seal(&self.folder, keys)?)?)
    }

    pub fn nearest(&self, vector: &[f32], count: usize, among: Option<&RoaringBitmap>) -> Result<Vec<u32>> {
        let txn = self.env.read_txn()?;
        let reader = Reader::open(&txn, 0, self.database)?;
        let mut query = reader.nns(count);
        if let Some(among) = among {
            query.candidates(among);
        }
        let found = query.search_k(SEARCH_K).by_vector(&txn, vector)?;
        Ok(found.into_iter().map(|(row, _)| row).collect())
    }
}

fn seal(folder: &Path, keys: &[Id]) -> Result<String> {
    let (path, mut checksum) = (folder.join("data.mdb"), crc32fast::Hasher::new());
    keys.iter().for_each(|key| checksum.update(&key.0));
    files::stream(&path, |piece| checksum.update(piece))?;
    Ok(format!("{} {:08x}", keys.len(), checksum.finalize()))
}
