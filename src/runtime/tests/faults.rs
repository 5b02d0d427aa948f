//! Real panics. A log subscriber raises them from inside whichever job or task writes the chosen line.

use tracing::{Dispatch, dispatcher::DefaultGuard};

use super::*;
use crate::mock::{Latch, delegate, say};

pub const PANIC: &str = "a planted panic";

/// Until the guard is dropped, this thread panics wherever it logs a line that `is_fatal` picks.
pub fn panic_on_log_line(is_fatal: impl Fn(&str) -> bool + Send + Sync + 'static) -> (DefaultGuard, Dispatch) {
    struct Tripwire(Box<dyn Fn(&str) -> bool + Send + Sync>);
    impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Tripwire {
        fn on_event(&self, event: &tracing::Event<'_>, _: tracing_subscriber::layer::Context<'_, S>) {
            assert!(!(self.0)(&format!("{event:?}")), "{PANIC}");
        }
    }
    // While only one subscriber exists, a line first logged by another test's thread is switched off for all.
    let second = Dispatch::new(tracing::subscriber::NoSubscriber::default());
    let quiet = tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).with_writer(std::io::sink).finish();
    let subscriber = tracing_subscriber::layer::SubscriberExt::with(quiet, Tripwire(Box::new(is_fatal)));
    (tracing::subscriber::set_default(subscriber), second)
}

#[tokio::test]
async fn a_panic_fails_one_agent_and_spares_its_sibling() {
    let _planted = panic_on_log_line(|line| line.contains("doomed-model"));
    let setup = TestSetup::new();
    let latch = Latch::default();
    setup.define("doomed", "model: doomed-model");
    setup.mock.script("main", [delegate("doomed", "doomed").and(delegate("sibling", "general-purpose"))]);
    setup.mock.script("sibling", [say("SIBLING-REPORT").held(&latch)]);
    let mut client = setup.open();
    client.start("main");
    client.until_is("doomed", Status::Failed).await;
    latch.release();
    client.settle().await;
    assert!(setup.last("main").mentions(PANIC) && setup.last("main").mentions("SIBLING-REPORT"));
}

#[tokio::test]
async fn a_session_whose_supervisor_panicked_does_not_run_and_can_be_resumed() {
    let planted = panic_on_log_line(|line| line.contains("stopping"));
    let setup = TestSetup::new();
    setup.mock.script("main", [say("On.").endless()]);
    let mut client = setup.open();
    client.start("main");
    client.until_streaming("main").await;
    client.send(Action::Interrupt);
    client.until("the notice", |client| client.notices.iter().any(|text| text.contains("failed inside brood"))).await;
    drop(planted);
    let store = crate::store::Store::new(&setup.machine.environment.data_dir);
    let closed = async { while client.updates.recv().await.is_some() {} };
    tokio::time::timeout(PATIENCE, closed).await.expect("the end of the updates");
    crate::mock::until("the lock to be free", || !store.is_live(&client.id));
    let mut client = setup.reopen(&client.id);
    client.play("later").await;
    assert_eq!(client.session.main().status, Status::Done);
}
