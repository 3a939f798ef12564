//! Who gets one of the connections that the server can afford.
//!
//! While there is room, everyone does, however slow. At the limit a newcomer waits in a small lobby, and takes the seat of
//! the client that lags most. If none lags, it is refused.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use s3::limits::LAG;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::conduct::Conduct;

const LOBBY_CONNECTIONS: usize = 192;
/// Time for a newcomer to say what it wants, however many press in behind it.
const SHORTEST_STAY: Duration = Duration::from_millis(100);
/// Long enough to see a crowd that has only just taken all seats fall behind.
const LONGEST_STAY: Duration = LAG.saturating_add(Duration::from_secs(1));
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub struct Seats {
    most: usize,
    free: Arc<Semaphore>,
    lobby: Arc<Semaphore>,
    roll: Mutex<Roll>,
}

#[derive(Default)]
struct Roll {
    arrivals: u64,
    seated: HashMap<u64, Arc<Conduct>>,
    /// In order of arrival.
    standing: BTreeMap<u64, (Instant, Arc<Conduct>)>,
    /// The worst is last. It is kept for a moment, so that a flood does not cost a search for each connection.
    laggards: Vec<Arc<Conduct>>,
    ranked: Option<Instant>,
}

/// A connection's place, in a seat or in the lobby, until it is dropped.
pub struct Ticket {
    seats: Arc<Seats>,
    number: u64,
    pub conduct: Arc<Conduct>,
    /// `None` inside once it has been refused.
    seat: OnceCell<Option<OwnedSemaphorePermit>>,
    in_lobby: Mutex<Option<OwnedSemaphorePermit>>,
}

impl Seats {
    pub fn new(most: usize) -> Arc<Self> {
        let [free, lobby] = [most, LOBBY_CONNECTIONS].map(|places| Arc::new(Semaphore::new(places)));
        Arc::new(Self { most, free, lobby, roll: Mutex::default() })
    }

    pub fn taken(&self) -> usize {
        self.most - self.free.available_permits()
    }

    /// Waits only if the lobby is full too. Further connections wait in the kernel's queue meanwhile.
    pub async fn enter(self: &Arc<Self>) -> Ticket {
        let seat = self.free.clone().try_acquire_owned().ok();
        let in_lobby = if seat.is_none() { self.make_room_in_lobby().await } else { None };
        let (mut roll, conduct) = (self.roll.lock(), Arc::<Conduct>::default());
        roll.arrivals += 1;
        let number = roll.arrivals;
        match seat {
            Some(_) => drop(roll.seated.insert(number, conduct.clone())),
            None => drop(roll.standing.insert(number, (Instant::now(), conduct.clone()))),
        }
        let seat = OnceCell::new_with(seat.map(Some));
        Ticket { seats: self.clone(), number, conduct, seat, in_lobby: Mutex::new(in_lobby) }
    }

    async fn make_room_in_lobby(&self) -> Option<OwnedSemaphorePermit> {
        let mut place = pin!(self.lobby.clone().acquire_owned());
        loop {
            let first = self.roll.lock().standing.first_key_value().map(|(_, &(arrived, _))| arrived);
            tokio::select! {
                biased;
                place = &mut place => return place.ok(),
                () = sleep_until(first.unwrap_or_else(Instant::now) + SHORTEST_STAY) => {}
            }
            self.roll.lock().standing.pop_first().into_iter().for_each(|(_, (_, conduct))| conduct.dismiss());
            if let Ok(place) = timeout(SHORTEST_STAY, &mut place).await {
                return place.ok();
            }
        }
    }

    /// Dismisses the seated client that lags most, if any lags too much.
    fn dismiss_laggard(&self) -> bool {
        let (mut roll, now) = (self.roll.lock(), Instant::now());
        let lag = |conduct: &Conduct| conduct.lag(now).filter(|lag| lag.must_give_way());
        if roll.ranked.is_none_or(|ranked| now >= ranked + LOOK_EVERY) {
            let mut lagging: Vec<_> = roll.seated.values().filter_map(|own| Some((lag(own)?, own.clone()))).collect();
            lagging.sort_unstable_by_key(|&(lag, _)| lag);
            (roll.laggards, roll.ranked) = (lagging.into_iter().map(|(_, conduct)| conduct).collect(), Some(now));
        }
        std::iter::from_fn(|| roll.laggards.pop()).find(|own| lag(own).is_some()).inspect(|own| own.dismiss()).is_some()
    }

    /// Dismisses up to `count` laggards, and gives them time to go. It goes on for as long as more fall behind.
    pub async fn shed(&self, mut count: usize) {
        loop {
            let dismissed = (0..count).take_while(|_| self.dismiss_laggard()).count();
            count -= dismissed;
            sleep(LOOK_EVERY).await;
            if dismissed == 0 || count == 0 {
                return;
            }
        }
    }

    /// A seat changes hands only when its connection has ended, so descriptors and memory stay within their bounds.
    async fn vacated(&self) -> Option<OwnedSemaphorePermit> {
        let mut seat = pin!(self.free.clone().acquire_owned());
        loop {
            if self.free.available_permits() == 0 {
                self.dismiss_laggard();
            }
            if let Ok(seat) = timeout(LOOK_EVERY, &mut seat).await {
                return seat.ok();
            }
        }
    }
}

impl Ticket {
    /// Whether the connection has a seat, once that is decided.
    pub async fn is_seated(&self) -> bool {
        match self.seat.get() {
            Some(seat) => seat.is_some(),
            None => Box::pin(self.seat.get_or_init(|| self.await_seat())).await.is_some(),
        }
    }

    async fn await_seat(&self) -> Option<OwnedSemaphorePermit> {
        let seat = tokio::select! {
            biased;
            () = self.conduct.dismissal() => None,
            seat = timeout(LONGEST_STAY, self.seats.vacated()) => seat.ok().flatten(),
        }?;
        let mut roll = self.seats.roll.lock();
        let (_, conduct) = roll.standing.remove(&self.number)?;
        roll.seated.insert(self.number, conduct);
        *self.in_lobby.lock() = None;
        Some(seat)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut roll = self.seats.roll.lock();
        roll.seated.remove(&self.number);
        roll.standing.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::task::JoinHandle;

    use super::*;
    use crate::serve::stall::StallGuard;

    const SECOND: Duration = Duration::from_secs(1);

    /// A connection whose client sends so many bytes each second. It ends when it is dismissed.
    async fn sender(seats: &Arc<Seats>, bytes: usize) -> JoinHandle<io::Result<u64>> {
        let (ticket, (ours, mut theirs)) = (seats.enter().await, tokio::io::duplex(1 << 20));
        tokio::spawn(async move {
            while theirs.write_all(&vec![0; bytes]).await.is_ok() {
                sleep(SECOND).await;
            }
        });
        tokio::spawn(async move {
            tokio::io::copy(&mut StallGuard::new(ours, &ticket.conduct), &mut tokio::io::sink()).await
        })
    }

    #[tokio::test(start_paused = true)]
    async fn only_at_the_limit_does_a_laggard_go_and_the_worst_goes_first() {
        let seats = Seats::new(4);
        let senders = [sender(&seats, 20_000).await, sender(&seats, 8000).await, sender(&seats, 1).await];
        sleep(600 * SECOND).await;
        let mut newcomers = Vec::new();
        for (is_seated, have_gone) in [
            (true, [false; 3]),
            (true, [false, false, true]),
            (true, [false, true, true]),
            (false, [false, true, true]),
        ] {
            let ticket = seats.enter().await;
            assert_eq!(ticket.is_seated().await, is_seated);
            assert_eq!(senders.each_ref().map(JoinHandle::is_finished), have_gone);
            newcomers.push(ticket);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_newcomer_outwaits_a_crowd_that_has_only_just_come() {
        let seats = Seats::new(1);
        let silent = sender(&seats, 0).await;
        assert!(seats.enter().await.is_seated().await);
        assert_eq!(silent.await.unwrap().unwrap_err().kind(), io::ErrorKind::TimedOut);
    }

    #[tokio::test(start_paused = true)]
    async fn neither_the_servers_own_time_nor_that_between_requests_counts() {
        let (seats, (ours, mut theirs)) = (Seats::new(1), tokio::io::duplex(16));
        let ticket = seats.enter().await;
        let mut stream = StallGuard::new(ours, &ticket.conduct);
        let late = async {
            sleep(30 * SECOND).await;
            theirs.write_u8(1).await.unwrap();
        };
        assert_eq!(tokio::join!(stream.read_u8(), late).0.unwrap(), 1);
        ticket.conduct.note_request();
        assert!(!seats.enter().await.is_seated().await);
        assert!(timeout(SECOND, stream.read_u8()).await.is_err());
        assert!(!ticket.conduct.lag(Instant::now()).unwrap().must_give_way());
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_lobby_sends_away_the_first_who_came() {
        let (seats, mut standing) = (Seats::new(0), Vec::new());
        for _ in 0..LOBBY_CONNECTIONS + 2 {
            standing.push(sender(&seats, 0).await);
        }
        let gone = standing.iter().enumerate().filter(|(_, own)| own.is_finished()).map(|(at, _)| at);
        assert_eq!(Vec::from_iter(gone), [0, 1]);
    }
}
