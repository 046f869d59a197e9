//! A token is a claim and its HMAC-SHA256. docs/reference/formats.md has the layout.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::Sha256;

/// Whom a token names.
#[derive(Clone, Debug, PartialEq)]
pub enum Identity {
    /// The server chose the id, so no browser can pass for another user.
    Visitor(String),
    /// The site's back end has vouched for this one.
    User { id: String, expires_at: Timestamp },
}

impl Identity {
    pub fn new_visitor() -> Self {
        Self::Visitor(format!("visitor-{:032x}", rand::random::<u128>()))
    }

    /// The `user` of its events.
    pub fn id(&self) -> &str {
        let (Self::Visitor(id) | Self::User { id, .. }) = self;
        id
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        matches!(self, Self::User { expires_at, .. } if *expires_at <= now)
    }

    pub(super) fn sign(&self, secret: &str) -> String {
        let claim = match self {
            Self::Visitor(id) => id.clone(),
            Self::User { id, expires_at } => {
                format!("{}.{}", BASE64.encode(id), expires_at.as_second())
            }
        };
        let signature = BASE64.encode(mac(secret, &claim).finalize().into_bytes());
        format!("{claim}.{signature}")
    }

    /// `None` unless the token was signed with this secret.
    pub(super) fn verify(token: &str, secret: &str) -> Option<Self> {
        let (claim, signature) = token.rsplit_once('.')?;
        mac(secret, claim).verify_slice(&BASE64.decode(signature).ok()?).ok()?;
        let Some((id, second)) = claim.split_once('.') else {
            return Some(Self::Visitor(claim.to_owned()));
        };
        Some(Self::User {
            id: String::from_utf8(BASE64.decode(id).ok()?).ok()?,
            expires_at: Timestamp::from_second(second.parse().ok()?).ok()?,
        })
    }
}

fn mac(secret: &str, claim: &str) -> Hmac<Sha256> {
    let mac = Hmac::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length");
    Mac::chain_update(mac, claim)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user(id: &str) -> Identity {
        Identity::User { id: id.into(), expires_at: Timestamp::from_second(1000).unwrap() }
    }

    #[test]
    fn a_token_gives_back_its_identity_only_under_its_own_secret() {
        for identity in [Identity::new_visitor(), user("ann.lee@shop.example"), user("é/. 1")] {
            let token = identity.sign("ours");
            assert_eq!(Identity::verify(&token, "ours"), Some(identity));
            assert_eq!(Identity::verify(&token, "theirs"), None);
        }
    }

    #[test]
    fn a_token_that_is_changed_or_cut_anywhere_is_refused() {
        for token in [Identity::new_visitor(), user("ann")].map(|identity| identity.sign("ours")) {
            for at in 0..token.len() {
                assert_eq!(Identity::verify(&token[..at], "ours"), None);
                for other in ["A", "B", "1", ".", "é", ""] {
                    let changed = format!("{}{other}{}", &token[..at], &token[at + 1..]);
                    assert!(changed == token || Identity::verify(&changed, "ours").is_none());
                }
            }
        }
    }

    /// Browsers keep tokens across upgrades. The signatures are from Python's `hmac`.
    #[test]
    fn the_layout_stays_as_it_is() {
        assert_eq!(
            Identity::Visitor("visitor-1".into()).sign("ours"),
            "visitor-1.4smaFZl0a1rhgUpM6RnWRhlm6AfvEt7zEbmejDiYocg"
        );
        assert_eq!(
            user("ann").sign("ours"),
            "YW5u.1000.d3jmneduKG4l7OXlFAEPm6msbfKSXBRb5TI4WCSY2ag"
        );
    }

    #[test]
    fn only_a_users_token_expires() {
        let at = |second| Timestamp::from_second(second).unwrap();
        assert!(!user("ann").has_expired(at(999)) && user("ann").has_expired(at(1000)));
        assert!(!Identity::new_visitor().has_expired(Timestamp::MAX));
    }
}
