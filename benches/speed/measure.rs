use std::{
    fs, thread,
    time::{Duration, Instant},
};

use crate::world::{World, succeeded};

pub fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let started = Instant::now();
    let result = work();
    (started.elapsed().as_secs_f64() * 1000.0, result)
}

/// Runs the baseline and the work in turn, with a pause for the daemon to finish what each started.
/// `work` returns its own milliseconds. Returns their median.
pub fn compare(world: &World, name: &str, baseline: &[&str], rounds: usize, mut work: impl FnMut(usize) -> f64) -> f64 {
    let folders = std::env::var_os("PATH").unwrap();
    let program =
        std::env::split_paths(&folders).map(|folder| folder.join(baseline[0])).find(|path| path.is_file()).unwrap();
    let mut samples = [Vec::new(), Vec::new()];
    for round in 0..rounds {
        thread::sleep(Duration::from_millis(40));
        samples[0].push(
            timed(|| succeeded(world.program(program.to_str().unwrap()).args(&baseline[1..]).output().unwrap())).0,
        );
        thread::sleep(Duration::from_millis(10));
        samples[1].push(work(round));
    }
    let [(base, _), (median, p99)] = samples.map(|mut samples| {
        samples.sort_by(f64::total_cmp);
        (samples[rounds / 2], samples[rounds * 99 / 100])
    });
    println!(
        "  {name:<38} median {median:6.2} ms  p99 {p99:6.2} ms  {:5.2} × `{}` ({base:.2} ms)",
        median / base,
        baseline.join(" ")
    );
    median
}

/// What Linux says of a process.
pub struct Process(pub u64);

impl Process {
    pub fn daemon(world: &World) -> Self {
        Self(world.status()["daemon"]["pid"].as_u64().unwrap())
    }

    /// `VmRSS` now, or `VmHWM` at its peak. `None` once the process has ended.
    pub fn mebibytes(&self, field: &str) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).ok()?;
        Some(status.split_once(field)?.1.split_whitespace().nth(1)?.parse::<u64>().ok()? / 1024)
    }

    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.0)).unwrap().count()
    }

    /// In clock ticks of 10 ms.
    pub fn cpu(&self) -> u64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0)).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    }
}
