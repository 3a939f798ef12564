//! How well a connection's client keeps up, and telling it to go.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use s3::Lag;
use tokio::time::Instant;

#[derive(Clone, Copy)]
pub enum Direction {
    In,
    Out,
}

/// Written by the connection's own task. Others look only when the server is at its limit.
#[derive(Default)]
pub struct Conduct(Mutex<State>);

#[derive(Default)]
struct State {
    lag: Lag,
    /// For each direction.
    waiting_since: [Option<Instant>; 2],
    is_dismissed: bool,
    task: Option<Waker>,
}

impl State {
    fn poll_dismissal(&mut self, context: &Context<'_>) -> Poll<()> {
        self.task.get_or_insert_with(|| context.waker().clone()).clone_from(context.waker());
        if self.is_dismissed { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Conduct {
    /// The server has to wait for the client. Ready if it is to wait no more.
    pub fn note_wait(&self, direction: Direction, context: &Context<'_>) -> Poll<()> {
        let mut state = self.0.lock();
        state.waiting_since[direction as usize].get_or_insert_with(Instant::now);
        state.poll_dismissal(context)
    }

    pub fn note_bytes(&self, direction: Direction, bytes: usize) {
        let mut state = self.0.lock();
        let waited = state.waiting_since[direction as usize].take().map(|since| since.elapsed());
        state.lag = state.lag.after(waited.unwrap_or_default(), bytes);
    }

    /// The time between requests is not held against the next.
    pub fn note_request(&self) {
        let mut state = self.0.lock();
        (state.lag, state.waiting_since[Direction::In as usize]) = (Lag::default(), None);
    }

    /// `None` while it is the server's turn, and once the client has been dismissed.
    pub fn lag(&self, now: Instant) -> Option<Lag> {
        let state = self.0.lock();
        let since = state.waiting_since.into_iter().flatten().min().filter(|_| !state.is_dismissed)?;
        Some(state.lag.after(now.saturating_duration_since(since), 0))
    }

    /// From now on the server does not wait for this client. What can be done without waiting still is, so an answer
    /// that is due goes out.
    pub fn dismiss(&self) {
        let mut state = self.0.lock();
        state.is_dismissed = true;
        state.task.take().into_iter().for_each(Waker::wake);
    }

    pub async fn dismissal(&self) {
        poll_fn(|context| self.0.lock().poll_dismissal(context)).await;
    }

    /// For input that does not come through a `StallGuard`. `None` if the client is dismissed meanwhile.
    pub async fn await_input<T>(&self, input: impl Future<Output = T>) -> Option<T> {
        let mut input = pin!(input);
        let outcome = poll_fn(|context| match input.as_mut().poll(context) {
            Poll::Ready(outcome) => Poll::Ready(Some(outcome)),
            Poll::Pending => self.note_wait(Direction::In, context).map(|()| None),
        });
        outcome.await.inspect(|_| self.note_bytes(Direction::In, 0))
    }
}
