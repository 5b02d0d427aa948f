//! The two things that delay a request for the sake of others: a model's rate limit, and a sibling that is filling the cache.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tokio::{sync::OwnedMutexGuard, time::Instant};

/// The gap between the requests that waited for a rate limit. Sent all at once, they would hit the limit again.
const STAGGER: Duration = Duration::from_millis(50);
/// A cache entry lives five minutes; this leaves time for a request to get there.
const CACHE_LIFE: Duration = Duration::from_secs(280);

/// For each model, until when the server has asked us not to send.
#[derive(Default)]
pub struct RateGate(Mutex<HashMap<String, RateLimit>>);

struct RateLimit {
    until: Instant,
    waiting: u32,
}

impl RateGate {
    pub fn close(&self, model: &str, wait: Duration) {
        let until = Instant::now() + wait;
        let mut limits = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Requests that already wait will find the gate still closed, and take new places.
        if limits.get(model).is_none_or(|limit| limit.until < until) {
            limits.insert(model.into(), RateLimit { until, waiting: 0 });
        }
    }

    /// If the gate is closed, takes a place in its queue and tells how long it is until that place is due.
    pub fn queue(&self, model: &str) -> Option<Duration> {
        let mut limits = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        let limit = limits.get_mut(model).filter(|limit| limit.until > now)?;
        let wait = limit.until - now + STAGGER * limit.waiting;
        limit.waiting += 1;
        Some(wait)
    }
}

/// For each large prefix, when it was last seen cached. Whoever writes it to the cache holds its lock meanwhile.
#[derive(Default)]
pub struct CacheGate(Mutex<HashMap<u64, Arc<tokio::sync::Mutex<Option<Instant>>>>>);

/// The right to send first and so fill the cache. If it is dropped without `cached`, it passes to the next sibling.
pub struct CacheWriteTurn(OwnedMutexGuard<Option<Instant>>);

impl CacheGate {
    /// Waits while a sibling is filling the cache. Returns `None` if the prefix is then cached.
    pub async fn enter(&self, prefix: u64) -> Option<CacheWriteTurn> {
        let is_fresh = |seen: &Option<Instant>| seen.is_some_and(|seen| seen.elapsed() < CACHE_LIFE);
        let entry = {
            let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            entries
                .retain(|_, entry| Arc::strong_count(entry) > 1 || entry.try_lock().is_ok_and(|seen| is_fresh(&seen)));
            entries.entry(prefix).or_default().clone()
        };
        let seen = entry.lock_owned().await;
        if is_fresh(&seen) { None } else { Some(CacheWriteTurn(seen)) }
    }
}

impl CacheWriteTurn {
    /// Notes that the prefix is in the cache, and lets the siblings go.
    pub fn cached(mut self) {
        *self.0 = Some(Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_closed_gate_staggers_one_model_and_only_ever_closes_for_longer() {
        let (gate, wait) = (RateGate::default(), Duration::from_secs(3));
        gate.close("busy", wait);
        gate.close("busy", wait / 3);
        assert_eq!(
            [gate.queue("busy"), gate.queue("busy"), gate.queue("free")],
            [Some(wait), Some(wait + STAGGER), None]
        );
        tokio::time::advance(wait).await;
        assert_eq!(gate.queue("busy"), None);
    }

    #[tokio::test(start_paused = true)]
    async fn the_lead_passes_on_until_the_prefix_is_cached_and_is_needed_again_once_that_expires() {
        let gate = CacheGate::default();
        let failing = gate.enter(1).await.unwrap();
        assert!(gate.enter(1).now_or_never().is_none());
        drop(failing);
        gate.enter(1).await.unwrap().cached();
        assert!(gate.enter(1).await.is_none());
        tokio::time::advance(CACHE_LIFE).await;
        assert!(gate.enter(1).await.is_some());
    }
}
