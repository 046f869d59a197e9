//! The secrets that sign tokens. They are in the database, so all replicas and restarts agree.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use arc_swap::ArcSwap;
use jiff::Timestamp;
use tokio::sync::Mutex;

use super::token::Identity;
use crate::error::api_bail;
use crate::store::{Database, sql};

pub struct Secrets {
    database: Database,
    pair: ArcSwap<Pair>,
    /// When the latest read began.
    read_at: Mutex<Instant>,
}

#[derive(sqlx::FromRow)]
struct Pair {
    signing: String,
    /// The one before the last rotation, whose tokens still hold.
    earlier: Option<String>,
}

impl Secrets {
    pub async fn open(database: &Database) -> Result<Self> {
        let read_at = Instant::now().into();
        let pair = ArcSwap::from_pointee(Pair::read(database).await?);
        Ok(Self { database: database.clone(), pair, read_at })
    }

    pub fn sign(&self, identity: &Identity) -> String {
        identity.sign(&self.pair.load().signing)
    }

    pub async fn verify(&self, token: &str) -> Result<Identity> {
        let mut identity = self.pair.load().verify(token);
        if identity.is_none() {
            // Another replica may have rotated the secret, and signed this, a moment ago.
            self.follow().await?;
            identity = self.pair.load().verify(token);
        }
        match identity {
            None => api_bail!(Unauthorized, "the token is not one of this server's, or is revoked"),
            Some(identity) if identity.has_expired(Timestamp::now()) => {
                api_bail!(Unauthorized, "the token has expired")
            }
            Some(identity) => Ok(identity),
        }
    }

    /// When this returns, every rotation before the call applies. Calls that wait share one read.
    pub async fn follow(&self) -> Result<()> {
        let called_at = Instant::now();
        let mut read_at = self.read_at.lock().await;
        if *read_at <= called_at {
            let now = Instant::now();
            self.pair.store(Arc::new(Pair::read(&self.database).await?));
            *read_at = now;
        }
        Ok(())
    }

    /// Signs with a new secret. The present one's tokens hold until the next rotation, unless they
    /// are to be revoked.
    pub async fn rotate(&self, revoke: bool) -> Result<()> {
        let secret = format!("{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>());
        let mut transaction = self.database.write().await?;
        let update = sql("UPDATE token_secrets
            SET earlier = CASE WHEN $2 THEN NULL ELSE signing END, signing = $1");
        update.bind(&secret).bind(revoke).execute(&mut transaction).await?;
        transaction.commit().await?;
        self.follow().await
    }
}

impl Pair {
    async fn read(database: &Database) -> Result<Self> {
        sql("SELECT signing, earlier FROM token_secrets").one(database).await
    }

    fn verify(&self, token: &str) -> Option<Identity> {
        let mut secrets = [&self.signing].into_iter().chain(&self.earlier);
        secrets.find_map(|secret| Identity::verify(token, secret))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::DataDir;

    async fn replicas() -> (Secrets, Secrets, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(&DataDir::new(folder.path()).unwrap()).await.unwrap();
        (Secrets::open(&database).await.unwrap(), Secrets::open(&database).await.unwrap(), folder)
    }

    #[tokio::test]
    async fn a_token_holds_on_every_replica_through_one_rotation_and_in_no_other_installation() {
        let ((one, other, _folder), visitor) = (replicas().await, Identity::new_visitor());
        let first = one.sign(&visitor);
        assert!(replicas().await.0.verify(&first).await.is_err());

        one.rotate(false).await.unwrap();
        let second = one.sign(&visitor);
        assert_ne!(first, second);
        for token in [&second, &first] {
            assert_eq!(other.verify(token).await.unwrap(), visitor);
        }

        other.rotate(false).await.unwrap();
        assert!(other.verify(&first).await.is_err() && other.verify(&second).await.is_ok());
    }

    #[tokio::test]
    async fn a_revoked_or_expired_token_is_refused() {
        let (one, other, _folder) = replicas().await;
        let expired = one.sign(&Identity::User { id: "ann".into(), expires_at: Timestamp::now() });
        assert!(one.verify(&expired).await.unwrap_err().to_string().contains("expired"));

        let token = one.sign(&Identity::new_visitor());
        one.rotate(true).await.unwrap();
        other.follow().await.unwrap();
        assert!(one.verify(&token).await.is_err() && other.verify(&token).await.is_err());
    }
}
