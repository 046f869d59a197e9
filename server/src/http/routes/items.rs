//! The routes that read and write the catalogue.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use serde_json::json;
use serde_json::value::RawValue;

use super::schemas;
use crate::budget::Reservation;
use crate::catalog::item::{MAX_ITEM_BYTES, MAX_ITEM_VALUES, count_values, parse_object};
use crate::catalog::{Catalog, Item, PAGE_ITEMS, StoredItem, Written, no_such_item};
use crate::error::{ApiError, ErrorCode, api_bail, quoted};
use crate::http::body::{
    self, Deleted, PathOf, QueryOf, RequestMemory, VALUE_BYTES, respond, respond_with,
};
use crate::http::paging::{Paging, PagingParams};
use crate::http::problem::ApiResult;
use crate::http::services::ItemWriter;
use crate::store::blocking;

const MAX_PUT_BYTES: usize = 8 << 20;
/// One transaction holds them all, and other writers wait for it.
const MAX_PUT_ITEMS: usize = 25_000;
/// The largest item, parsed, beside its text before and after.
const ITEM_WORK_BYTES: u64 = (3 * MAX_ITEM_BYTES + MAX_ITEM_VALUES * VALUE_BYTES) as u64;

/// One item
#[utoipa::path(
    get,
    path = "/v1/items/{id}",
    tag = "Items",
    params(("id" = String, Path, description = "An id or an alias", example = "mug-1")),
    responses((status = 200, description = "The item", body = schemas::Item)),
)]
pub async fn get_item(
    State(catalog): State<Catalog>,
    RequestMemory(mut memory): RequestMemory,
    name: PathOf<String>,
) -> ApiResult {
    let name = name?.0;
    let json = catalog.get(&name).await?.ok_or_else(|| no_such_item(&name))?;
    memory.grow(json.len() as u64)?;
    Ok(respond_with(json.into_bytes(), memory))
}

/// The items, in order of arrival
#[utoipa::path(
    get,
    path = "/v1/items",
    tag = "Items",
    params(PagingParams),
    responses((status = 200, description = "A page", body = schemas::ItemList)),
)]
pub async fn list_items(
    State(catalog): State<Catalog>,
    RequestMemory(mut memory): RequestMemory,
    paging: QueryOf<Paging>,
) -> ApiResult {
    let paging = paging?.0;
    let page = catalog.items_after(paging.cursor.unwrap_or(0), paging.limit(PAGE_ITEMS)?).await?;
    let items: Vec<&str> = page.iter().filter_map(|record| record.json.as_deref()).collect();
    memory.grow(items.iter().map(|json| json.len() as u64 * 3).sum())?;
    let mut cursor = page.last().map(|record| record.position);
    if let Some(position) = cursor
        && catalog.items_after(position, 1).await?.is_empty()
    {
        cursor = None;
    }
    let cursor = json!(cursor.map(|position| position.to_string()));
    Ok(respond_with(
        format!(r#"{{"items":[{}],"next_cursor":{cursor}}}"#, items.join(",")).into_bytes(),
        memory,
    ))
}

/// Add or replace whole items
///
/// All are stored or none, and other items stay.
#[utoipa::path(
    put,
    path = "/v1/items",
    tag = "Items",
    request_body = Vec<schemas::Item>,
    responses((status = 200, description = "What became of them", body = Written)),
)]
pub async fn put_items(
    State(writer): State<Arc<ItemWriter>>,
    RequestMemory(mut memory): RequestMemory,
    body: Body,
) -> ApiResult {
    let bytes = body::read(body, MAX_PUT_BYTES, &mut memory).await?;
    let (items, memory) = blocking(move || Ok((parse_items(&bytes, &mut memory)?, memory))).await?;
    let written = writer.put(items).await?;
    respond(&written, memory)
}

/// Change some attributes
///
/// Null removes one.
#[utoipa::path(
    patch,
    path = "/v1/items/{id}",
    tag = "Items",
    params(("id" = String, Path, description = "An id or an alias", example = "mug-1")),
    request_body(content = Object, example = json!({"price": 9.5, "sale": null})),
    responses((status = 200, description = "The item as it is now", body = schemas::Item)),
)]
pub async fn patch_item(
    State(writer): State<Arc<ItemWriter>>,
    RequestMemory(mut memory): RequestMemory,
    name: PathOf<String>,
    body: Body,
) -> ApiResult {
    let name = name?.0;
    let changes = body::read_json(body, &mut memory).await?;
    let json = writer.patch(&name, changes).await?;
    Ok(respond_with(json.into_bytes(), memory))
}

/// Delete an item
#[utoipa::path(
    delete,
    path = "/v1/items/{id}",
    tag = "Items",
    params(("id" = String, Path, description = "An id or an alias", example = "mug-1")),
    responses((status = 200, description = "It is gone", body = Deleted<String>)),
)]
pub async fn delete_item(
    State(writer): State<Arc<ItemWriter>>,
    RequestMemory(memory): RequestMemory,
    name: PathOf<String>,
) -> ApiResult {
    let name = name?.0;
    let id = writer.delete(&name).await?;
    respond(&Deleted { id, deleted: true }, memory)
}

fn parse_items(bytes: &[u8], memory: &mut Reservation) -> Result<Vec<StoredItem>, ApiError> {
    if bytes.trim_ascii_start().starts_with(b"{") {
        api_bail!(InvalidRequest, "the body must be an array of items, even for one");
    }
    let values = count_values(bytes);
    let one_item = ((bytes.len() * 3 + values * VALUE_BYTES) as u64).min(ITEM_WORK_BYTES);
    memory.grow(one_item + (bytes.len() + values * 32) as u64)?;
    let elements: Vec<&RawValue> = body::parse(bytes)?;
    if elements.len() > MAX_PUT_ITEMS {
        api_bail!(TooLarge, "the array has {} items, and may have {MAX_PUT_ITEMS}", elements.len());
    }
    memory.grow((elements.len() * VALUE_BYTES) as u64)?;
    let parse = |(at, json): (usize, &RawValue)| {
        let item = parse_object(json.get()).and_then(Item::from_object).and_then(Item::stored);
        item.map_err(|api_error| api_error.code.because(format!("[{at}]: {api_error}")))
    };
    let items: Vec<StoredItem> =
        elements.into_iter().enumerate().map(parse).collect::<Result<_, _>>()?;
    let mut positions = HashMap::new();
    for (at, item) in items.iter().enumerate() {
        if let Some(first) = positions.insert(&item.id, at) {
            return Err(ErrorCode::InvalidRequest
                .because(format!("[{first}] and [{at}] both have the id {}", quoted(&item.id))));
        }
    }
    Ok(items)
}
