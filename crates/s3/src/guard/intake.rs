//! Taking a body's bytes from the client, in time and in pieces of a decent size.

use std::error::Error;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use http_body::Body as _;
use s3s::{Body, S3Error, S3ErrorCode as Code, S3Result};
use tokio::time::{Instant, timeout};

use super::budget::Allowance;
use crate::error::error;
use crate::{Lag, limits};

/// However short a piece is, it keeps a socket buffer of at least this size alive for as long as s3s holds it.
const SMALLEST_PIECE_BYTES: usize = 8 << 10;
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub struct Intake {
    body: Body,
    /// What came after some short pieces, and is handed on after them.
    ahead: Option<Option<Bytes>>,
    lag: Lag,
}

fn too_slow() -> S3Error {
    error(Code::RequestTimeout, "the body came too slowly while the server was short of room for other requests")
}

fn broken(cause: &(dyn Error + 'static)) -> S3Error {
    let mut causes = std::iter::successors(Some(cause), |&cause| cause.source());
    match causes.find_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind) {
        Some(io::ErrorKind::TimedOut) => too_slow(),
        _ => error(Code::IncompleteBody, "the body is shorter than announced"),
    }
}

impl Intake {
    pub fn new(body: Body) -> Self {
        Self { body, ahead: None, lag: Lag::default() }
    }

    /// A body that lags is refused if others wait for an allowance that it is `charged_to`.
    pub async fn next(&mut self, charged_to: &[Allowance]) -> S3Result<Option<Bytes>> {
        if let Some(next) = self.ahead.take() {
            return Ok(next);
        }
        let mut gathered = Vec::new();
        while gathered.len() < SMALLEST_PIECE_BYTES {
            match self.receive(charged_to).await? {
                Some(short) if short.len() < SMALLEST_PIECE_BYTES && !self.body.is_end_stream() => {
                    gathered.extend_from_slice(&short);
                }
                next if gathered.is_empty() => return Ok(next),
                next => {
                    self.ahead = Some(next);
                    break;
                }
            }
        }
        Ok(Some(gathered.into()))
    }

    async fn receive(&mut self, charged_to: &[Allowance]) -> S3Result<Option<Bytes>> {
        let (start, patience) = (Instant::now(), if charged_to.is_empty() { limits::IDLE } else { LOOK_EVERY });
        loop {
            let (received, waited) = (timeout(patience, self.body.next()).await, start.elapsed());
            let received = received.ok().map(Option::transpose).transpose().map_err(|cause| broken(&*cause))?;
            let lag = self.lag.after(waited, received.iter().flatten().map(Bytes::len).sum());
            match received {
                Some(None) => return Ok(None),
                _ if lag.must_give_way() && charged_to.iter().any(Allowance::is_wanted) => return Err(too_slow()),
                Some(bytes) => {
                    self.lag = lag;
                    return Ok(bytes);
                }
                None if waited >= limits::IDLE => {
                    let message = format!("nothing of the body came for {} s", limits::IDLE.as_secs());
                    return Err(error(Code::RequestTimeout, message));
                }
                None => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::stream;
    use http_body::Frame;
    use http_body_util::StreamBody;

    use super::*;
    use crate::guard::BodyBudget;

    /// The lengths that are handed on, of a body whose pieces each take `pause` to come.
    async fn taken(pieces: Vec<usize>, pause: Duration, is_in_the_way: bool) -> Result<Vec<usize>, Code> {
        let frames = stream::iter(pieces).then(move |length| async move {
            tokio::time::sleep(pause).await;
            io::Result::Ok(Frame::data(Bytes::from(vec![0; length])))
        });
        let budget = BodyBudget::new();
        let (_held, mut queued) = (budget.charge(20 << 20).await, Box::pin(budget.charge(20 << 20)));
        assert!(!is_in_the_way || futures::poll!(&mut queued).is_pending());
        let (mut intake, mut lengths) = (Intake::new(Body::http_body_unsync(StreamBody::new(frames))), Vec::new());
        while let Some(piece) = intake.next(budget.allowances(20 << 20)).await.map_err(|error| error.code().clone())? {
            lengths.push(piece.len());
        }
        Ok(lengths)
    }

    #[tokio::test(start_paused = true)]
    async fn short_pieces_are_gathered_and_long_ones_pass() {
        let pieces = [vec![1; 8200], vec![9000, 5]].concat();
        assert_eq!(taken(pieces, Duration::ZERO, false).await, Ok(vec![8192, 8, 9000, 5]));
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_body_is_ended_only_if_it_is_in_the_way_or_silent() {
        let second = Duration::from_secs(1);
        assert_eq!(taken(vec![1; 9], 50 * second, false).await, Ok(vec![9]));
        assert_eq!(taken(vec![20_000; 9], second, true).await, Ok(vec![20_000; 9]));
        assert_eq!(taken(vec![100; 90], second / 10, true).await, Err(Code::RequestTimeout));
        assert_eq!(taken(vec![1], limits::IDLE + second, false).await, Err(Code::RequestTimeout));
    }
}
