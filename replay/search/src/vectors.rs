//! The vectors of one embedding space, by the fingerprint of their text. A cache that outlives the views, since
//! embedding is slow. One byte a dimension changes a cosine by about 0.001 and makes a scan four times faster.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use retold_schemas::Id;
use retold_system::rows::Rows;
use rustc_hash::FxHashMap;

use crate::{
    Error, Result,
    sketch::{self, Sketch, Stencil},
};

const KEY_BYTES: usize = 16;
const CHECKSUM_BYTES: usize = 4;
/// The sketches' centre is the mean of about so many rows.
const SAMPLED: usize = 1000;
/// So many rows are compared exactly for each one that is wanted.
const OVERSAMPLING: usize = 5;

pub struct Vectors {
    path: PathBuf,
    pub dimensions: usize,
    /// A row is the key, the values and a checksum.
    stored: Rows,
    rows: FxHashMap<Id, u32>,
    inverse_norms: Vec<f32>,
    /// With their centre. Made on first use, since only a large space needs them.
    sketches: OnceLock<(Vec<f32>, Vec<Sketch>)>,
}

/// A unit vector scaled to 16 bits.
pub struct Probe(Vec<i16>);

const PROBE_SCALE: f32 = 32_000.0;

impl Probe {
    pub fn new(vector: &[f32]) -> Self {
        let norm = vector.iter().map(|value| value * value).sum::<f32>().sqrt();
        Self(vector.iter().map(|value| (value / norm * PROBE_SCALE) as i16).collect())
    }

    pub fn cosine(&self, values: &[u8]) -> f32 {
        self.product(values) / norm(values)
    }

    fn product(&self, values: &[u8]) -> f32 {
        // The probe's norm bounds the sum, so wrapping never happens; it only lets debug builds vectorise.
        let products = values.iter().zip(&self.0).map(|(a, b)| signed(*a).wrapping_mul(i32::from(*b)));
        products.fold(0, i32::wrapping_add) as f32 / PROBE_SCALE
    }
}

impl Vectors {
    /// The file is cut at the first bad row.
    pub fn open(path: &Path, dimensions: usize) -> Result<Self> {
        let is_sound = |_, row: &[u8]| row.ends_with(&checksum(&row[..KEY_BYTES + dimensions]));
        let stored = Rows::open(path, KEY_BYTES + dimensions + CHECKSUM_BYTES, is_sound)?;
        let (rows, inverse_norms, sketches) = Default::default();
        let mut vectors = Self { path: path.into(), dimensions, stored, rows, inverse_norms, sketches };
        vectors.hold_from(0);
        Ok(vectors)
    }

    pub fn add(&mut self, new: &[(Id, Vec<f32>)]) -> Result<()> {
        let (mut bytes, first) = (Vec::new(), self.count());
        for (key, vector) in new {
            let row: Vec<u8> = key.0.into_iter().chain(quantised(vector, self.dimensions)?).collect();
            bytes.extend(row.iter().chain(&checksum(&row)));
        }
        self.stored.append(&bytes)?;
        self.hold_from(first);
        Ok(())
    }

    pub fn retain(&mut self, keep: impl Fn(Id) -> bool) -> Result<()> {
        self.stored.write_only(&(0..self.count()).filter(|row| keep(self.key(*row))).collect::<Vec<_>>())?;
        *self = Self::open(&self.path, self.dimensions)?;
        Ok(())
    }

    fn hold_from(&mut self, first: usize) {
        self.rows.reserve(self.count() - first);
        for row in first..self.count() {
            self.rows.insert(self.key(row), row as u32);
            self.inverse_norms.push(norm(self.values(row)).recip());
        }
        if let Some((centre, mut sketches)) = self.sketches.take() {
            sketches.extend((first..self.count()).map(|row| sketch::of(&self.vector(row), &centre)));
            self.sketches = (centre, sketches).into();
        }
    }

    pub fn count(&self) -> usize {
        self.stored.count()
    }

    pub fn row(&self, key: Id) -> Option<usize> {
        self.rows.get(&key).map(|row| *row as usize)
    }

    pub fn key(&self, row: usize) -> Id {
        Id(self.stored.get(row).as_chunks().0[0])
    }

    pub fn keys(&self) -> Vec<Id> {
        (0..self.count()).map(|row| self.key(row)).collect()
    }

    fn values(&self, row: usize) -> &[u8] {
        &self.stored.get(row)[KEY_BYTES..][..self.dimensions]
    }

    pub fn vector(&self, row: usize) -> Vec<f32> {
        self.values(row).iter().map(|value| signed(*value) as f32 * self.inverse_norms[row]).collect()
    }

    pub fn cosine(&self, probe: &Probe, row: usize) -> f32 {
        probe.product(self.values(row)) * self.inverse_norms[row]
    }

    /// Nearest first, by way of the sketches.
    pub fn nearest(&self, query: &[f32], count: usize) -> Vec<Id> {
        let ((centre, sketches), probe) = (self.sketches(), Probe::new(query));
        let close = Stencil::new(query, centre).closest(sketches.iter().enumerate(), OVERSAMPLING * count);
        let best = highest(close.into_iter().map(|row| (row, self.cosine(&probe, row))), count);
        best.into_iter().map(|(row, _)| self.key(row)).collect()
    }

    pub fn sketches(&self) -> &(Vec<f32>, Vec<Sketch>) {
        self.sketches.get_or_init(|| {
            let sample: Vec<_> =
                (0..self.count()).step_by(self.count() / SAMPLED + 1).map(|row| self.vector(row)).collect();
            let mean = |at: usize| sample.iter().map(|vector| vector[at] / sample.len() as f32).sum();
            let centre: Vec<f32> = (0..self.dimensions).map(mean).collect();
            let sketches = (0..self.count()).map(|row| sketch::of(&self.vector(row), &centre)).collect();
            (centre, sketches)
        })
    }
}

/// Highest first.
pub fn highest<T>(scored: impl Iterator<Item = (T, f32)>, count: usize) -> Vec<(T, f32)> {
    let (mut scored, falling) = (Vec::from_iter(scored), |a: &(T, f32), b: &(T, f32)| b.1.total_cmp(&a.1));
    if scored.len() > count {
        scored.select_nth_unstable_by(count, falling);
        scored.truncate(count);
    }
    scored.sort_by(falling);
    scored
}

/// Signed bytes, as they are stored.
pub fn quantised(vector: &[f32], dimensions: usize) -> Result<impl Iterator<Item = u8>> {
    let largest = vector.iter().fold(0.0, |largest: f32, value| largest.max(value.abs()));
    // arroy would take such a vector for a perfect match to everything.
    if vector.len() != dimensions || largest == 0.0 || vector.iter().any(|value| !value.is_finite()) {
        return Err(Error::BadVector);
    }
    Ok(vector.iter().map(move |value| ((value / largest * 127.0).round() as i8).cast_unsigned()))
}

fn signed(byte: u8) -> i32 {
    byte.cast_signed().into()
}

fn norm(values: &[u8]) -> f32 {
    (values.iter().map(|value| signed(*value).wrapping_mul(signed(*value))).fold(0, i32::wrapping_add) as f32).sqrt()
}

fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    crc32fast::hash(bytes).to_le_bytes()
}
