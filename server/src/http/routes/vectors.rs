//! The routes that give items vectors that were computed elsewhere.

use std::fmt::{self, Formatter};
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use nextup_index::{MAX_DIM, Metric};
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use crate::budget::Reservation;
use crate::catalog::SentVector;
use crate::catalog::item::{ID, MAX_NAME_BYTES, count_values, name_from};
use crate::error::{ApiError, api_bail, quoted};
use crate::generation::ItemTable;
use crate::http::body::{self, Deleted, PathOf, QueryOf, RequestMemory, VALUE_BYTES, respond};
use crate::http::problem::ApiResult;
use crate::http::services::{ItemWriter, Readiness};
use crate::keyed::Keyed;
use crate::recommend::Name;
use crate::serving::{GenerationManager, Searcher};
use crate::store::blocking;

const MAX_PUT_BYTES: usize = 8 << 20;
/// One transaction holds them all, and other writers wait for it.
const MAX_PUT_VECTORS: usize = 10_000;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"id": "mug-1", "vector": [0.12, -0.4, 0.91]})))]
pub struct ItemVector<'a> {
    /// An id or an alias, which the catalogue need not have yet.
    #[schema(value_type = Name)]
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    /// As wide as the table's rows.
    #[schema(value_type = Vec<f32>)]
    vector: AtMost<Number, MAX_DIM>,
    /// For a table with biases. By default the item's bias in the table, or else 0.
    #[schema(value_type = Option<f32>)]
    bias: Option<Number>,
}

#[derive(Serialize, ToSchema)]
pub struct VectorsWritten {
    /// Those that were new or differed.
    stored: usize,
    unchanged: usize,
    /// Those that the catalogue has no item for. They are used once it has.
    without_item: usize,
    /// Those that are served only after the next re-index, which starts by itself.
    waiting: usize,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ForModel {
    /// The kept generation whose model is meant, by id or label. By default the active one.
    generation: Option<String>,
}

/// Add or replace items' vectors
///
/// For a model that is a table. All are stored or none.
#[utoipa::path(
    put,
    path = "/v1/vectors",
    tag = "Items",
    params(ForModel),
    request_body = Vec<ItemVector>,
    responses((status = 200, description = "What became of them", body = VectorsWritten)),
)]
pub async fn put_vectors(
    State(writer): State<Arc<ItemWriter>>,
    State(manager): State<Arc<GenerationManager>>,
    State(readiness): State<Arc<Readiness>>,
    RequestMemory(mut memory): RequestMemory,
    model: QueryOf<ForModel>,
    body: Body,
) -> ApiResult {
    let bytes = body::read(body, MAX_PUT_BYTES, &mut memory).await?;
    let (searcher, table) = model?.0.table(&manager, &readiness).await?;
    let key = table.key.clone();
    let (vectors, memory) =
        blocking(move || Ok((parse_vectors(&bytes, &table, &mut memory)?, memory))).await?;
    let (sent, stored) = (vectors.len(), writer.put_vectors(&key, &vectors).await?);
    let (changed, without_item) = (stored.changed, sent - stored.items.len());
    let waiting = blocking(move || Ok(searcher.overlay().count_waiting(&stored.items))).await?;
    let written =
        VectorsWritten { stored: changed, unchanged: sent - changed, without_item, waiting };
    respond(&written, memory)
}

/// Delete a vector that was sent
///
/// The item gets its row of the table back, if it has one.
#[utoipa::path(
    delete,
    path = "/v1/vectors/{id}",
    tag = "Items",
    params(("id" = String, Path, description = "An id or an alias", example = "mug-1"), ForModel),
    responses((status = 200, description = "It is gone", body = Deleted<String>)),
)]
pub async fn delete_vector(
    State(writer): State<Arc<ItemWriter>>,
    State(manager): State<Arc<GenerationManager>>,
    State(readiness): State<Arc<Readiness>>,
    RequestMemory(memory): RequestMemory,
    name: PathOf<String>,
    model: QueryOf<ForModel>,
) -> ApiResult {
    let (name, (searcher, table)) = (name?.0, model?.0.table(&manager, &readiness).await?);
    if !writer.delete_vector(&table.key, &name).await? {
        api_bail!(NotFound, "no vector was sent for {}", quoted(&name));
    }
    manager.encode_pending_items(&searcher).await?;
    respond(&Deleted { id: name, deleted: true }, memory)
}

impl ForModel {
    async fn table(
        self,
        manager: &GenerationManager,
        readiness: &Readiness,
    ) -> ApiResult<(Arc<Searcher>, ItemTable)> {
        let name = match self.generation {
            Some(name) => name,
            None => {
                readiness.require().await?;
                // A replica that lags must not store a new model's vectors for the old one.
                manager.follow_pointer().await?;
                readiness.require().await?.to_string()
            }
        };
        let searcher = manager.named(&name).await?;
        let Some(table) = searcher.generation.item_table() else {
            let (id, model) = (searcher.generation.id, &searcher.generation.manifest.summary.model);
            api_bail!(
                InvalidRequest,
                "vectors can be sent only for a model that is a table, and that of generation {id} is not: {model}"
            );
        };
        Ok((searcher, table))
    }
}

fn parse_vectors(
    bytes: &[u8],
    table: &ItemTable,
    memory: &mut Reservation,
) -> Result<Vec<SentVector>, ApiError> {
    if bytes.trim_ascii_start().starts_with(b"{") {
        api_bail!(InvalidRequest, "the body must be an array of vectors, even for one");
    }
    let values = count_values(bytes);
    let entries = values.min(MAX_PUT_VECTORS);
    let names = bytes.len().min(entries * MAX_NAME_BYTES);
    // A list that grows takes up to twice its length.
    memory.grow((values * 2 * size_of::<f32>() + entries * VALUE_BYTES + names) as u64)?;
    let entries: AtMost<Keyed<ItemVector>, MAX_PUT_VECTORS> =
        body::parse(bytes).map_err(|error| mention_nan(error, bytes))?;
    let check = |(at, Keyed(entry)): (usize, Keyed<ItemVector>)| {
        entry.check(table).map_err(|error| error.within(format!("[{at}]: ")))
    };
    entries.0.into_iter().enumerate().map(check).collect()
}

/// Python writes NaN as it is, and JavaScript as null.
fn mention_nan(error: ApiError, bytes: &[u8]) -> ApiError {
    let has = |word: &[u8]| bytes.windows(word.len()).any(|part| part == word);
    if error.detail.contains(".vector[") && (has(b"NaN") || has(b"Infinity") || has(b"null")) {
        return error.code.because(format!("{error}; a vector cannot hold NaN, infinity or null"));
    }
    error
}

impl ItemVector<'_> {
    fn check(self, table: &ItemTable) -> Result<SentVector, ApiError> {
        let id = self.id.map_or("null", RawValue::get);
        if id.starts_with(['[', '{']) {
            api_bail!(InvalidRequest, "id must be a string or a 64-bit integer");
        }
        let name = name_from(&body::parse(id.as_bytes())?, ID)?;
        let (shown, found, dim) = (quoted(&name), self.vector.0.len(), table.dim);
        if found != dim {
            api_bail!(
                InvalidRequest,
                "the vector for {shown} has {found} numbers, and the table's rows have {dim}"
            );
        }
        if self.bias.is_some() && !table.has_bias {
            api_bail!(InvalidRequest, "{shown} has a bias, and the table has none");
        }
        let numbers = Vec::from_iter(self.vector.0.into_iter().chain(self.bias).map(|Number(x)| x));
        // The index decides which numbers it takes.
        if let Err(fault) = Metric::Dot.prepare(&numbers, &mut vec![0.0; numbers.len()]) {
            api_bail!(InvalidRequest, "for {shown}, {fault}");
        }
        Ok(SentVector { name, numbers })
    }
}

/// One that is too large becomes infinite, and is refused by name rather than as bad JSON.
#[derive(Deserialize)]
#[serde(from = "f64")]
struct Number(f32);

impl From<f64> for Number {
    fn from(number: f64) -> Self {
        Self(number as f32)
    }
}

/// An array that is refused as soon as it is too long, before it takes the memory.
struct AtMost<T, const N: usize>(Vec<T>);

impl<'de, T: Deserialize<'de>, const N: usize> Deserialize<'de> for AtMost<T, N> {
    fn deserialize<D: Deserializer<'de>>(array: D) -> Result<Self, D::Error> {
        array.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>, const N: usize> Visitor<'de> for AtMost<T, N> {
    type Value = Self;

    fn expecting(&self, formatter: &mut Formatter) -> fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut array: A) -> Result<Self, A::Error> {
        while let Some(element) = array.next_element()? {
            if self.0.len() == N {
                return Err(A::Error::custom(format!("the array may have at most {N} entries")));
            }
            self.0.push(element);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::Ledger;

    fn parse(body: &str, has_bias: bool) -> Result<Vec<(String, Vec<f32>)>, ApiError> {
        let table = ItemTable { key: String::new(), dim: 2, has_bias };
        let mut memory = Ledger::new(4 << 20).reserve("request", 0)?;
        let vectors = parse_vectors(body.as_bytes(), &table, &mut memory)?;
        Ok(vectors.into_iter().map(|sent| (sent.name, sent.numbers)).collect())
    }

    #[test]
    fn a_bias_follows_its_vector() {
        let body = r#"[{"id": 7, "vector": [1, 0.5], "bias": -2}, {"id": "b", "vector": [0, 3]}]"#;
        let expected = [("7".into(), vec![1.0, 0.5, -2.0]), ("b".into(), vec![0.0, 3.0])];
        assert_eq!(parse(body, true).unwrap(), expected);
    }

    #[test]
    fn one_bad_entry_refuses_the_call_and_is_named() {
        let wide = format!(r#"{{"id": "b", "vector": [{}0]}}"#, "0,".repeat(MAX_DIM));
        for (entry, cause) in [
            (r#"{"id": "b", "vector": [1]}"#, r#""b" has 1 numbers, and the table's rows have 2"#),
            (r#"{"id": "b", "vector": [1, NaN]}"#, "cannot hold NaN"),
            (r#"{"id": "b", "vector": [1, -Infinity]}"#, "cannot hold NaN"),
            (r#"{"id": "b", "vector": [1, null]}"#, "cannot hold NaN"),
            (r#"{"id": "b", "vector": [1, 2e15]}"#, "beyond ±1e15"),
            (r#"{"id": "b", "vector": [1, 1e39]}"#, "beyond ±1e15"),
            (r#"{"id": "b", "vector": [1, 1e999]}"#, "out of range"),
            (r#"{"id": "b", "vector": [1, 2], "bias": 0}"#, "the table has none"),
            (r#"{"id": "b", "vector": [1, 2], "title": "x"}"#, "unknown field"),
            (r#"{"id": "b"}"#, "missing field `vector`"),
            (r#"{"vector": [1, 2]}"#, "id is missing"),
            (r#"{"id": ["b"], "vector": [1, 2]}"#, "id must be a string"),
            (r#"["b", [1, 2]]"#, "a JSON object"),
            (&wide, "at most 4096"),
        ] {
            let body = format!(r#"[{{"id": "a", "vector": [1, 2]}}, {entry}]"#);
            let detail = parse(&body, false).unwrap_err().detail;
            assert!(detail.contains("[1]") && detail.contains(cause), "{detail}");
        }
        let many = vec![r#"{"id":1,"vector":[1,2]}"#; MAX_PUT_VECTORS + 1].join(",");
        assert!(parse(&format!("[{many}]"), false).unwrap_err().detail.contains("at most 10000"));
    }
}
