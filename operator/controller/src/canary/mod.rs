//! A canary: a second operator that serves only the namespaces which the current one lends to it.
//!
//! The two share one record in a Lease, and change it by compare-and-swap. A namespace moves in these steps, so it is never
//! served by both:
//!
//! | To the canary | Back |
//! |---|---|
//! | The `lender` stops serving it | The lender removes it from `granted` |
//! | One tick later, the lender adds it to `granted` | The canary stops serving it |
//! | The `borrower` adds it to `serving`, and then serves it | One tick later, the canary removes it from `serving` |
//!
//! The tick lets a request end that was already on its way. A canary that cannot renew the record stops serving before the
//! lender gives up on it. The lender also `judge`s the trial, so a failure ends it with no person or plugin.

mod borrower;
mod handover;
mod judge;
mod lender;

pub use borrower::Borrower;
pub use handover::Handover;
pub use lender::Lender;

use std::time::Duration;

const TICK: Duration = Duration::from_millis(500);
/// The canary serves for this long after the start of a renewal.
const PERMIT: Duration = Duration::from_secs(3);
/// The lender gives up after it has read the same renewal this many times in a row, which takes longer than the permit.
const SILENT_TICKS: u32 = 8;
