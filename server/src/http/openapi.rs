//! The OpenAPI document: what the handlers declare, with the keys and problems that all share.

use utoipa::openapi::path::Operation;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{ContentBuilder, InfoBuilder, Ref, RefOr, Required, ResponseBuilder};
use utoipa::{OpenApi, ToSchema};

use super::access::Access;
use super::problem::{Details, PROBLEM_TYPE};
use super::route::{Route, operations};

const API_KEY: &str = "api_key";
const ADMIN_KEY: &str = "admin_key";
/// No body counts as `{}`, which these take.
const WITH_OPTIONAL_BODY: &[&str] = &[
    "user_token",
    "rotate_tokens",
    "recommend",
    "patch_item",
    "reindex",
    "train",
    "evaluate",
    "put_placement",
    "preview_placement",
    "stop_experiment",
];
const ABOUT: &str = "Recommendations from a catalogue and its events. Keys travel as `Authorization: Bearer KEY`, \
    and the admin key opens every route. Every response has an `x-request-id`.";

#[derive(OpenApi)]
#[openapi(components(schemas(Details, crate::recommend::Strategy)))]
struct CommonParts;

pub fn document(routes: Vec<Route>) -> utoipa::openapi::OpenApi {
    let mut document = CommonParts::openapi();
    document.info = InfoBuilder::new()
        .title("Nextup")
        .version(env!("CARGO_PKG_VERSION"))
        .description(Some(ABOUT))
        .build();
    let components = document.components.get_or_insert_default();
    for key in [API_KEY, ADMIN_KEY] {
        components
            .add_security_scheme(key, SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    }
    for Route { access, schemas, mut paths, .. } in routes {
        components.schemas.extend(schemas);
        operations(&mut paths).for_each(|(_, _, operation)| add_keys_and_errors(operation, access));
        document.paths.merge(paths);
    }
    document
}

fn add_keys_and_errors(operation: &mut Operation, access: Access) {
    let key = |name| SecurityRequirement::new(name, [""; 0]);
    operation.security = match access {
        Access::Open | Access::Public => None,
        // Whether a key is needed depends on the server's settings.
        Access::Api | Access::Users => {
            Some(vec![key(API_KEY), key(ADMIN_KEY), SecurityRequirement::default()])
        }
        Access::Admin => Some(vec![key(ADMIN_KEY)]),
    };
    if let (Some(RefOr::T(body)), Some(id)) = (&mut operation.request_body, &operation.operation_id)
        && WITH_OPTIONAL_BODY.contains(&id.as_str())
    {
        body.required = Some(Required::False);
    }
    for (statuses, meaning) in [
        ("4XX", "The request is at fault, or with 429 the server is busy. `detail` says how."),
        ("503", "Not ready, or the database or the object store is away. Try again."),
    ] {
        let content = ContentBuilder::new().schema(Some(Ref::from_schema_name(Details::name())));
        let response =
            ResponseBuilder::new().description(meaning).content(PROBLEM_TYPE, content.build());
        operation.responses.responses.insert(statuses.into(), response.build().into());
    }
}
