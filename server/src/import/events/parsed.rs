//! An event as a file gives it, and what its type, label and quantity say about it.

use super::layout::meaning::Meaning;
use crate::catalog::Event;

pub struct ParsedRow {
    pub event: Event,
    pub has_local_time: bool,
    pub weighing: Weighing,
    pub left_out: Option<LeftOut>,
}

/// What gives a row its weight, and is no part of its identity.
#[derive(Clone, Copy, PartialEq)]
pub enum Weighing {
    Nothing,
    Rating(f64),
    /// By its type, its label, or its being a refund.
    Implied(f64),
}

#[derive(Clone, Copy, PartialEq)]
pub enum LeftOut {
    Cancelled,
    Returned,
    /// It is a guest's, and has no basket.
    Anonymous,
}

impl ParsedRow {
    /// What identifies it among its user's events.
    pub fn digest(&self) -> i64 {
        self.event.digest_with(self.event.weight.filter(|_| self.weighing == Weighing::Nothing))
    }

    /// `meaning` is that of its type. `label` is the weight that its label stands for.
    pub fn interpret(
        &mut self,
        meaning: Option<Meaning>,
        label: Option<f64>,
        quantity: Option<f64>,
    ) {
        let event = &mut self.event;
        let is_liked = event.weight.is_none_or(|weight| weight > 0.0);
        let mut implied = match (meaning, label) {
            (Some(Meaning::Dislike), _) if is_liked => Some(-1.0),
            _ if event.weight.is_some() => None,
            (Some(Meaning::Impression | Meaning::Undoing), None) => Some(0.0),
            _ => label.filter(|&weight| weight <= 0.0),
        };
        if meaning == Some(Meaning::Cancellation) {
            self.left_out = Some(LeftOut::Returned);
        } else if is_liked && matches!(meaning, None | Some(Meaning::Purchase | Meaning::Other)) {
            let is_returned = quantity.is_some_and(|quantity| quantity < 0.0);
            event.value = event.value.map(|value| if is_returned { -value.abs() } else { value });
            if event.value.is_some_and(|value| value < 0.0) {
                // It is kept for its money alone.
                implied = Some(0.0);
            } else if is_returned {
                self.left_out = Some(LeftOut::Returned);
            } else if quantity == Some(0.0) && event.basket.is_some() {
                self.left_out = Some(LeftOut::Cancelled);
            }
        }
        if let (Some(weight), Weighing::Nothing) = (implied, self.weighing) {
            self.weighing = Weighing::Implied(weight);
        }
    }
}
