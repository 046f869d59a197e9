//! What stands for a user wherever the id itself is not to be stored.

use sha2::{Digest, Sha256};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct UserHash([u8; 32]);

/// The start of the hash. Among ten million users, two share one with a chance of 1 in 370,000.
pub type UserKey = i64;

impl UserHash {
    pub fn of(user: &str) -> Self {
        Self(Sha256::digest(user).into())
    }

    pub fn key(&self) -> UserKey {
        i64::from_be_bytes(std::array::from_fn(|at| self.0[at]))
    }

    pub fn hex(&self) -> String {
        let half = |from: usize| u128::from_be_bytes(std::array::from_fn(|at| self.0[from + at]));
        format!("{:032x}{:032x}", half(0), half(16))
    }
}
