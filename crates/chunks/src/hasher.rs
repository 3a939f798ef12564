//! MD5 for many uploads at once. One stream cannot use SIMD, but sixteen side by side cost little more than two.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use drive::Pending;
use drive::block::{BLOCK_BYTES, PAYLOAD_BYTES};
use md5_many::{Md5Many, Md5State};
use parking_lot::Mutex;
use seams::Workers;
use tokio::sync::oneshot;

/// Below this, handing the work over costs more than doing it.
const INLINE_BYTES: usize = 8 << 10;
/// Fewer streams are quicker one after the other.
const FEWEST_LANES: usize = 3;
const MOST_LANES: usize = 32;
/// Between turns, other tasks run and new work joins. A multiple of 8 keeps all lanes at the same point of an
/// MD5 block, which is the library's fast case.
const STEPS_PER_TURN: usize = 16;

pub struct Hasher(Arc<Shared>);

struct Shared {
    engine: Md5Many,
    workers: Arc<dyn Workers>,
    cores: usize,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<(Md5State, Job)>,
    tasks: usize,
}

struct Job {
    input: Input,
    reply: oneshot::Sender<Md5State>,
}

/// Bytes to hash, taken one block's payload at a time.
pub struct Input {
    bytes: Bytes,
    stride: usize,
    at: usize,
    left: usize,
}

impl Input {
    pub fn plain(bytes: Bytes) -> Self {
        Self { stride: PAYLOAD_BYTES, at: 0, left: bytes.len(), bytes }
    }

    /// The first `length` bytes of the payload of `blocks`.
    pub fn payload(blocks: Bytes, length: usize) -> Self {
        Self { bytes: blocks, stride: BLOCK_BYTES, at: 0, left: length }
    }

    fn finish(mut self, mut state: Md5State) -> Md5State {
        while self.left > 0 {
            state.update(self.step());
        }
        state
    }

    fn step(&mut self) -> &[u8] {
        let (start, length) = (self.at, self.left.min(PAYLOAD_BYTES));
        self.at += self.stride;
        self.left -= length;
        &self.bytes[start..start + length]
    }
}

impl Hasher {
    pub fn new(workers: Arc<dyn Workers>, cores: usize) -> Self {
        Self(Arc::new(Shared { engine: Md5Many::new(), workers, cores, queue: Mutex::default() }))
    }

    /// `streams` is how many transfers are running.
    pub fn update(&self, state: Md5State, input: Input, streams: usize) -> Pending<Md5State> {
        if input.left <= INLINE_BYTES {
            return Box::pin(std::future::ready(input.finish(state)));
        }
        let (reply, answer) = oneshot::channel();
        if streams <= self.0.cores {
            // A lone stream is only as fast as its MD5, which must then not wait its turn among tasks.
            self.0.workers.run(Box::new(move || {
                let _ = reply.send(input.finish(state));
            }));
        } else {
            let mut queue = self.0.queue.lock();
            queue.jobs.push_back((state, Job { input, reply }));
            if queue.tasks < self.0.cores.div_ceil(2) {
                queue.tasks += 1;
                tokio::spawn(self.0.clone().work());
            }
        }
        Box::pin(async {
            // The task outlives every job, unless the whole runtime is ending.
            match answer.await {
                Ok(state) => state,
                Err(_) => std::future::pending().await,
            }
        })
    }
}

impl Shared {
    async fn work(self: Arc<Self>) {
        let (mut states, mut jobs) = (Vec::new(), Vec::new());
        loop {
            tokio::task::yield_now().await;
            {
                let mut queue = self.queue.lock();
                let joining = queue.jobs.len().min(MOST_LANES - jobs.len());
                for (state, job) in queue.jobs.drain(..joining) {
                    states.push(state);
                    jobs.push(job);
                }
                if jobs.is_empty() {
                    queue.tasks -= 1;
                    return;
                }
            }
            for _ in 0..STEPS_PER_TURN {
                self.step(&mut states, &mut jobs);
            }
        }
    }

    fn step(&self, states: &mut Vec<Md5State>, jobs: &mut Vec<Job>) {
        for lane in (0..jobs.len()).rev() {
            if jobs[lane].input.left < PAYLOAD_BYTES {
                let Job { input, reply } = jobs.swap_remove(lane);
                let _ = reply.send(input.finish(states.swap_remove(lane)));
            }
        }
        let mut inputs: Vec<&[u8]> = jobs.iter_mut().map(|job| job.input.step()).collect();
        if inputs.len() < FEWEST_LANES {
            states.iter_mut().zip(inputs).for_each(|(state, input)| state.update(input));
            return;
        }
        // The library is up to three times slower with lanes to spare, so they repeat the first.
        let lanes = inputs.len().next_multiple_of(self.engine.lanes());
        inputs.resize(lanes, inputs[0]);
        states.resize(lanes, states[0]);
        self.engine.update_many(states, &inputs);
        states.truncate(jobs.len());
    }
}

#[cfg(test)]
mod tests {
    use md5::{Digest, Md5};

    use super::*;

    #[tokio::test]
    async fn streams_hashed_together_match_plain_md5() {
        let mut random = fastrand::Rng::with_seed(5);
        let hasher = Hasher::new(seams::os::seams().disk.workers(1), 2);
        for streams in [1, 2, 3, 7, 16, 17, 32, 40] {
            let bodies = (0..streams).map(|stream| {
                let mut body = vec![0; if stream % 3 == 2 { random.usize(..90_000) } else { 70_000 }];
                random.fill(&mut body);
                (random.usize(..=body.len().min(1 + stream % 2 * 20_000)), Bytes::from(body))
            });
            let checks = bodies.map(|(cut, body)| {
                let hasher = &hasher;
                async move {
                    let state = hasher.update(Md5State::new(), Input::plain(body.slice(..cut)), streams).await;
                    let mut blocks = vec![0xaa; 23 * BLOCK_BYTES];
                    drive::block::copy_in(&mut blocks, 0, &body[cut..]);
                    let state = hasher.update(state, Input::payload(blocks.into(), body.len() - cut), streams).await;
                    assert_eq!(state.finalize(), *Md5::digest(&body));
                }
            });
            futures::future::join_all(checks).await;
        }
    }
}
