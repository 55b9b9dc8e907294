use std::sync::{Arc, OnceLock};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::shared::blocking;

/// Threads of one priority for heavy work. The matrix kernels and arroy spread over the pool that calls them, so
/// background work stays on its own thread and gives way to a prompt.
#[derive(Clone)]
pub struct Lane {
    pool: Arc<OnceLock<ThreadPool>>,
    threads: usize,
    niceness: i32,
}

impl Lane {
    pub fn fast() -> Self {
        Self {
            pool: Arc::default(),
            threads: std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4)),
            niceness: 0,
        }
    }

    pub fn slow(niceness: i32) -> Self {
        Self { pool: Arc::default(), threads: 1, niceness }
    }

    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let Self { pool, threads, niceness } = self.clone();
        let lower_priority = move |_| {
            // Only on Linux is niceness a thread's own.
            if cfg!(target_os = "linux") {
                rustix::process::nice(niceness).ok();
            }
        };
        let start = move || ThreadPoolBuilder::new().num_threads(threads).start_handler(lower_priority).build();
        blocking(move || pool.get_or_init(|| start().expect("a thread can be started")).install(work)).await
    }
}
