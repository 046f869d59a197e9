# Written by clients/generate.py. Do not edit. Hash: 0f51982c39276843d1485dec7034cc73
# ruff: noqa: E501
"""The requests and answers of the API."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Literal, TypeAlias, TypedDict

from nextup._compat import NotRequired

Action: TypeAlias = Literal["pin", "boost", "bury", "block"]


class Added(TypedDict):
    added: int
    duplicates: int
    """Those whose `id` was stored already, or whose line of a basket was."""
    erased: int
    """Those from before their user was erased, which are not stored."""


class AppliedRule(TypedDict):
    index: int
    """Its place in `rules`, counted from 0."""
    action: Action
    name: NotRequired[str | None]


class AvailableSignals(TypedDict):
    model: bool
    """A model, for the strategy `model`."""
    text: bool
    """A model that encodes `text`."""
    events: bool
    """A like of some item, for `behavior` and `popular`."""
    baskets: bool
    """Two items in one basket, for `together`."""
    pictures: bool
    """The items' pictures, for `visual`."""
    sequence: bool
    """A model from `nextup train`, for `sequence`."""


class Boost(TypedDict):
    filter: Mapping[str, Any]
    factor: float


class Capabilities(TypedDict):
    generation: int
    attributes: Sequence[str]
    """The first thousand names that an attribute has had."""
    simulated: bool
    """Whether the data is the demo's, whose events and clicks are simulated."""
    has: AvailableSignals


class Cause(TypedDict):
    """An item of the history that speaks for the recommended one."""

    id: str
    content: float
    """The cosine of the two."""
    words: NotRequired[float]
    """The cosine of their words and attributes, if those count and it is not 0."""
    visual: NotRequired[float]
    """The same for their pictures."""
    behavior: float
    """How strongly users go from the one to the other."""


class Contributions(TypedDict):
    """How much of a score each signal accounts for."""

    content: float
    words: NotRequired[float]
    """Shared words and attributes, or the words of `text`. It is left out if it is 0."""
    visual: NotRequired[float]
    """Alike pictures. It is left out if it is 0."""
    behavior: float
    popularity: float


class Coverage(TypedDict):
    since: str
    """When counting began."""
    items: int
    """The items of the catalogue that a response has had."""
    is_exact: bool
    """If not, it is estimated from a sample."""


class DayOfEvents(TypedDict):
    day: str
    """In UTC."""
    events: int


class DeletedString(TypedDict):
    id: str
    deleted: bool


class DeletedI64(TypedDict):
    id: int
    deleted: bool


class Erased(TypedDict):
    id: str
    deleted: bool
    events_deleted: int


ErrorCode: TypeAlias = Literal[
    "invalid_request",
    "unauthorized",
    "forbidden",
    "not_found",
    "method_not_allowed",
    "conflict",
    "precondition_failed",
    "too_large",
    "overloaded",
    "rate_limited",
    "timeout",
    "not_ready",
    "unavailable",
    "memory_budget",
    "model",
    "catalog",
    "unencodable_items",
    "integrity_check",
    "quality_check",
    "worker_crashed",
    "internal",
]
"""These names are API: they are the `code` of a problem and of a job's error."""


class Event(TypedDict):
    user: str
    item: str
    """An id or an alias, which the catalogue need not have yet."""
    time: NotRequired[str | None]
    type: NotRequired[str | None]
    weight: NotRequired[float | None]
    basket: NotRequired[str | None]
    id: NotRequired[str | None]
    recommendation_id: NotRequired[str | None]
    value: NotRequired[float | None]
    """The money that it brought."""


ExperimentStatus: TypeAlias = Literal["running", "stopped"]


class Figures(TypedDict):
    old_ndcg: float
    new_ndcg: float
    interval: Sequence[float]
    """The 95% confidence interval of the new less the old, paired by user."""


class Health(TypedDict):
    status: str
    generation: NotRequired[int | None]


class HistoryItem1(TypedDict):
    id: str | int
    """An integer stands for its decimal string."""
    weight: NotRequired[float | None]
    """Negative for a dislike."""
    time: NotRequired[str | float | None]
    """RFC 3339, or Unix time."""


HistoryItem: TypeAlias = str | int | HistoryItem1


ImportKind: TypeAlias = Literal["items", "events"]


class Intervals(TypedDict):
    click_through: Sequence[float]
    conversion: Sequence[float]
    revenue_per_user: Sequence[float]


Item: TypeAlias = Mapping[str, Any]


class ItemList(TypedDict):
    items: Sequence[Item]
    next_cursor: NotRequired[str | None]


JobKind: TypeAlias = Literal["reindex", "train", "evaluate"]


class LiveCounts(TypedDict):
    """The users who liked an item, each halved for every half-life since."""

    age_seconds: int
    """From its first event to the site's latest."""
    count_10_minutes: float
    count_1_hour: float
    count_6_hours: float
    count_3_days: float


class LoggedIn(TypedDict):
    events_merged: int


class Login(TypedDict):
    token: str
    """The user's, from `POST /v1/users/{id}/token`."""
    visitor: str
    """The token that the browser had until now."""


class Member(TypedDict):
    name: str
    """The host's name, and the start of the id of its data dir."""
    generation: NotRequired[int | None]
    """The one that a replica serves."""
    revision: NotRequired[int | None]
    """That of the latest write to items that a replica has applied."""
    seen_at: str


class Memory(TypedDict):
    budget_bytes: int
    used_bytes: NotRequired[int | None]
    server_bytes: NotRequired[int | None]
    worker_bytes: NotRequired[int | None]
    reserved_bytes: Mapping[str, int]
    working_set_bytes: NotRequired[int | None]
    """The page cache that is wanted for full speed."""
    split: Mapping[str, Any]


class MemorySample(TypedDict):
    time: str
    server_bytes: int
    """Measured: anonymous and shared memory."""
    worker_bytes: int
    """The same of the server's own worker."""
    reserved_bytes: Mapping[str, int]
    """What is set aside in the server's share, for `request`, `connection` and `model`."""
    gpu_bytes: NotRequired[int | None]


class Merged(TypedDict):
    id: str
    events_merged: int


Metric: TypeAlias = Literal["click_through", "conversion", "revenue_per_user"]
"""The one that decides: the share of users who clicked, the share who bought, or the revenue per user."""


Name: TypeAlias = str | int
"""An integer stands for its decimal string."""


Outcome: TypeAlias = Literal["passed", "worse", "skipped"]


class PublicAdded(TypedDict):
    added: int
    duplicates: int
    """Those that were stored already."""
    token: str
    """The one to send from now on."""


class PublicEvent(TypedDict):
    item: Name
    """An id or an alias."""
    type: NotRequired[Name | None]
    basket: NotRequired[Name | None]
    id: NotRequired[Name | None]
    recommendation_id: NotRequired[Name | None]
    value: NotRequired[float | None]
    """The money that it brought. Only a placement with `trust_browser_values` counts it."""


class PublicEvents(TypedDict):
    token: NotRequired[str | None]
    """Without one, the request starts a new visitor."""
    events: Sequence[PublicEvent]
    """Up to 100."""


class PublicRequest(TypedDict):
    placement: Name
    """A saved placement that is public."""
    token: NotRequired[str | None]
    """Without one, the request starts a new visitor."""
    history: NotRequired[Sequence[Name] | None]
    """Up to 100, oldest first. They come after the visitor's stored events."""
    exclude: NotRequired[Sequence[Name] | None]
    """Up to 500 items never to return."""


RankerKind: TypeAlias = Literal[
    "default", "linear", "network", "live", "model", "model_and_behavior"
]


class Rate(TypedDict):
    served: int
    """Responses that had an item."""
    clicked: int
    """Those of them of which an item was clicked."""
    click_through: float
    interval: Sequence[float]
    """Wilson's 95% confidence interval of `click_through`."""


class Reindex(TypedDict):
    model: NotRequired[str | None]
    """A folder on the worker's machine, or `hf:OWNER/NAME[@REV]`."""
    keep_model: NotRequired[bool | None]
    """With no `model`, keep the active generation's and its settings, whatever the server was started with."""
    label: NotRequired[str | None]
    """A generation with a label is kept until it is deleted."""
    activate: NotRequired[bool | None]
    force: NotRequired[bool | None]
    """Publish it despite low recall or worse recommendations."""
    full: NotRequired[bool | None]
    """Build the graph, the whitening and the blend anew."""
    drop_sequence: NotRequired[bool | None]
    """Leave out the sequence model that training has made."""
    overrides: NotRequired[Mapping[str, Any] | None]
    """`pooling`, `max_tokens`, `item_prompt` and `query_prompt`, as the settings of those names."""


class RejectedRow(TypedDict):
    file: str
    place: str
    """Such as `line 7`."""
    reason: str


class Restore(TypedDict):
    version: int


class Rotated(TypedDict):
    revoked: bool


class Rotation(TypedDict):
    revoke: NotRequired[bool | None]
    """Whether all tokens so far stop working now, and not at the next rotation."""


Rule = TypedDict(
    "Rule",
    {
        "action": Action,
        "name": NotRequired[str | None],
        "items": NotRequired[Sequence[Name] | None],
        "filter": NotRequired[Mapping[str, Any] | None],
        "position": NotRequired[int | None],
        "factor": NotRequired[float | None],
        "from": NotRequired[str | None],
        "until": NotRequired[str | None],
    },
)


class Sales(TypedDict):
    users: int
    """The distinct users that its requests named."""
    buyers: int
    """Those of them who made a purchase that is credited to it."""
    conversion: float
    purchases: int
    """The lines of orders that are credited to it, also after requests that named no user."""
    revenue: float
    """The sum of their values, less refunds."""


Scalar: TypeAlias = str | float | bool


class SearchResult(TypedDict):
    items: Sequence[Item]
    """The one that has this id or title, then the closest matches, and of those the most popular."""
    total: int
    """How many items match, on this page or not."""
    complete: bool
    """Always true, since every item is searched."""


class ServerStatus(TypedDict):
    items: int
    events: int
    pending_items: int
    """New or edited items that wait for a vector."""
    pending_pictures: int
    """Those whose pictures wait for a vector."""
    items_without_vector: int
    generation: NotRequired[int | None]
    """The one that this server serves."""
    model: NotRequired[str | None]
    device: NotRequired[str | None]
    """Where its items were encoded."""
    rolled_back: bool
    """While it is true, no automatic re-index activates its generation."""
    problems: Sequence[str]
    memory: Memory
    replicas: Sequence[Member]
    """Empty with the embedded database, as is `workers`."""
    workers: Sequence[Member]


Source: TypeAlias = Literal["personal", "popular", "pinned", "explore"]


class SpaceSummary(TypedDict):
    items_with_vector: int
    dim: int
    ef: int
    """The beam that searches use, and the recall@10 that was measured with it."""
    recall: float
    margin: NotRequired[float | None]
    """As in a generation."""


Stage: TypeAlias = Literal[
    "prepare",
    "snapshot",
    "encode",
    "pictures",
    "graph",
    "behavior",
    "train",
    "sequence",
    "tune",
    "refit",
    "check",
    "publish",
    "clean",
    "evaluate",
]
"""A re-index goes from `prepare` to `clean`. An evaluation has only `evaluate`."""


Status: TypeAlias = Literal["queued", "running", "succeeded", "failed", "canceled"]


class Stop(TypedDict):
    keep: NotRequired[Name | None]


Strategy: TypeAlias = Literal[
    "auto", "model", "sequence", "behavior", "together", "popular", "visual"
]
"""The tuned blend, the model's score alone, that of `nextup train` alone, what follows what, what shares a basket, trending, or pictures alone."""


Time: TypeAlias = str | float | date


class TokenRequest(TypedDict):
    expires_in: NotRequired[int | None]
    """In seconds."""


class TotalsSample(TypedDict):
    """The counts hold until the next sample."""

    time: str
    items: int
    events: int


class Train(TypedDict):
    label: NotRequired[str | None]
    """A generation with a label is kept until it is deleted."""
    activate: NotRequired[bool | None]
    """Serve the generation if the model improves the blend."""
    force: NotRequired[bool | None]
    """Serve it even if it does not, for the sake of the strategy `sequence`."""
    full: NotRequired[bool | None]
    """Start from no earlier weights, and build the graph and the whitening anew."""


class TrainingPass(TypedDict):
    loss: float
    held_out_loss: float
    held_out_ndcg: float
    """NDCG@10 of the model alone."""


class Tuning(TypedDict):
    ranker: RankerKind
    examples: int
    """The held-out events that it learnt from."""
    default_loss: NotRequired[float | None]
    """The cross-entropy of the default weights and of the ranker, on examples not learnt from."""
    loss: NotRequired[float | None]
    ndcg: NotRequired[float | None]
    """NDCG@10 on the events of users that it has not learnt from."""
    behavior: NotRequired[Figures | None]
    blend: NotRequired[Figures | None]
    replay: NotRequired[Figures | None]
    inherited: bool
    """Whether an earlier job did the tuning."""


class UnencodedItem(TypedDict):
    id: str
    reason: str


class UnknownShare(TypedDict):
    events: int
    of_unknown_items: int
    """Those of them whose item the catalogue lacks."""
    examples: Sequence[str]
    """Up to five of those items."""


class UserEvents(TypedDict):
    id: str
    events: Sequence[Event]
    next_cursor: NotRequired[str | None]


class UserList(TypedDict):
    users: Sequence[str]
    next_cursor: NotRequired[str | None]


class UserToken(TypedDict):
    token: str
    expires_at: str


class ValueCount(TypedDict):
    value: Any
    items: int


class VectorsWritten(TypedDict):
    stored: int
    """Those that were new or differed."""
    unchanged: int
    without_item: int
    """Those that the catalogue has no item for. They are used once it has."""
    waiting: int
    """Those that are served only after the next re-index, which starts by itself."""


class Written(TypedDict):
    added: int
    replaced: int
    unchanged: int


class ApiError(TypedDict):
    code: ErrorCode
    detail: str


Attribute: TypeAlias = Scalar | Sequence[Scalar] | None


class Census(TypedDict):
    counted_at: str
    all: UnknownShare
    days: Sequence[DayOfEvents]
    """The 90 days that end with the latest event, oldest first. A day with no event is left out."""
    earlier: int
    """The events from before those days."""
    undated: int
    """The events that have no time, or one in the future."""


class Comparison(TypedDict):
    """New settings against the active generation's, by NDCG@10 on the same held-out events."""

    outcome: Outcome
    users: int
    note: str


class DayReport(Rate, Sales):
    day: str
    """In UTC. Clicks and purchases count on the day of their response."""


class Evaluate(TypedDict):
    generation: NotRequired[Name | None]
    task: NotRequired[str | None]
    """`next-item`, which is the default, `basket-completion` or `next-basket`."""
    split: NotRequired[str | None]
    """`leave-one-out`, `time` or `replay`. By default the first, or `time` for baskets or with a `cutoff`."""
    cutoff: NotRequired[str | None]
    """A date or a time. By default it comes before the latest tenth of the events."""
    k: NotRequired[int | None]
    """The length of a page."""
    max_users: NotRequired[int | None]


class Explanation(TypedDict):
    signals: Contributions
    """Their absolute values add up to 1. A negative one spoke against the item."""
    history: Sequence[Cause]
    likes: float
    """The sum of the weights of the item's likes. With none, it is not popular at all."""
    boost: float
    """The product of the boosts that apply."""
    rules: NotRequired[Sequence[AppliedRule]]
    """The placement's rules that moved it."""
    live: NotRequired[LiveCounts | None]


class Facets(TypedDict):
    items: int
    """Those that pass the filter, and the server's own."""
    values: Sequence[ValueCount]
    """Their values of the attribute, the commonest first."""
    complete: bool
    """False if they have more values than these."""


class GenerationRate(Rate):
    generation: int


class ImportOutcome(TypedDict):
    rows: int
    """Those that were read, without the skipped ones."""
    added: int
    changed: int
    """Items that were replaced, or events that were corrected."""
    deleted: int
    skipped_rows: int
    rejected: Sequence[RejectedRow]
    """The first 50 of the skipped rows."""


class ImportRecord(ImportOutcome):
    kind: ImportKind
    finished_at: str
    files: Sequence[str]
    """The first 50."""
    error: NotRequired[str | None]
    """Why nothing was imported."""


class ItemVector(TypedDict):
    id: Name
    """An id or an alias, which the catalogue need not have yet."""
    vector: Sequence[float]
    """As wide as the table's rows."""
    bias: NotRequired[float | None]
    """For a table with biases. By default the item's bias in the table, or else 0."""


class MemoryHistory(TypedDict):
    budget_bytes: int
    every_seconds: int
    samples: Sequence[MemorySample]
    """Oldest first."""


Merge = TypedDict(
    "Merge",
    {
        "from": Name,
    },
)


class NewEvent(TypedDict):
    user: NotRequired[Name | None]
    item: Name
    """An id or an alias, which the catalogue need not have yet."""
    time: NotRequired[Time | None]
    type: NotRequired[Name | None]
    weight: NotRequired[float | None]
    """Negative for a dislike, and 0 for an impression."""
    basket: NotRequired[Name | None]
    id: NotRequired[Name | None]
    recommendation_id: NotRequired[Name | None]
    value: NotRequired[float | None]
    """The money that it brought. Negative for a refund."""


class PictureReport(TypedDict):
    """What became of the items' pictures. Each count is of items."""

    items_encoded: int
    items_reused: int
    items_without_vector: int
    unencoded_items: Sequence[UnencodedItem]
    """The first of those."""
    device: NotRequired[str | None]
    """Null if there was nothing to encode."""


class Placement(Rate, Sales):
    placement: str
    """`(none)` for requests that name none, and `(other)` for names past the limit."""
    generations: Sequence[GenerationRate]
    """The newest ten, and all that are kept."""
    daily: Sequence[DayReport]
    """Oldest first. A day on which it served nothing is left out."""


class PlacementList(TypedDict):
    days: int
    attribution_days: int
    """A purchase is credited to a click on its item that came at most so many days before it."""
    placements: Sequence[Placement]
    """Those that served in the period, the most served first."""
    saved: Sequence[str]
    """The names of those that are saved."""
    next_cursor: NotRequired[str | None]


class Problem(TypedDict):
    """RFC 9457 problem details."""

    type: str
    title: NotRequired[str | None]
    status: int
    code: ErrorCode
    detail: str
    """Names the field, and what was expected."""
    job: NotRequired[int | None]
    """The job that builds the first generation."""
    stage: NotRequired[Stage | None]
    progress: NotRequired[float | None]


class RecommendRequest(TypedDict):
    history: NotRequired[Sequence[HistoryItem] | None]
    """Up to 10,000, oldest first. Unknown ids are skipped, and listed in `unknown_items`."""
    user: NotRequired[Name | None]
    event_types: NotRequired[Sequence[str] | None]
    """Only the user's events of these types count."""
    text: NotRequired[str | None]
    """A free-text query."""
    vector: NotRequired[Sequence[float] | None]
    """A query vector that was computed elsewhere."""
    negative: NotRequired[Sequence[Name] | None]
    """Items to steer away from."""
    limit: NotRequired[int | None]
    offset: NotRequired[int | None]
    filter: NotRequired[Mapping[str, Any] | None]
    """Attributes with a value, or with `$ne $in $nin $lt $lte $gt $gte $exists`, joined by `$and $or $not`."""
    exclude: NotRequired[Sequence[Name] | None]
    """Items never to return."""
    exclude_seen: NotRequired[bool | None]
    """Whether the whole history is among those. True unless `only_seen` is."""
    only_seen: NotRequired[bool | None]
    """Buy again: only items of the history, by how often, how lately and how regularly they came."""
    candidates: NotRequired[Sequence[Name] | None]
    """Rank only these."""
    context: NotRequired[Mapping[str, Any] | None]
    """Fields of the request and the user, for a model that reads them."""
    boost: NotRequired[Sequence[Boost] | None]
    """Up to 20. A factor over 1 lifts the items that pass its filter."""
    diversity: NotRequired[float | None]
    """How much variety counts against relevance."""
    group_by: NotRequired[str | None]
    """An attribute, of whose values each may come `group_size` times."""
    group_size: NotRequired[int | None]
    fields: NotRequired[Sequence[str] | None]
    """Attributes to return."""
    explain: NotRequired[bool | None]
    """Return each signal's share, and the history items behind it."""
    strategy: NotRequired[Strategy | None]
    fallback: NotRequired[bool | None]
    """Fill the page with popular items when there is too little to go on."""
    exact: NotRequired[bool | None]
    """Score every item."""
    generation: NotRequired[Name | None]
    placement: NotRequired[Name | None]


class Recommended(TypedDict):
    id: str
    score: float
    source: Source
    fields: NotRequired[Mapping[str, Any] | None]
    explain: NotRequired[Explanation | None]


class Summary(TypedDict):
    """What lists of generations show."""

    model: str
    model_fingerprint: NotRequired[str]
    """A hash of the model's files and settings."""
    precision: NotRequired[str | None]
    device: str
    """Where the items were encoded."""
    items: int
    items_without_vector: int
    dim: int
    metric: str
    ef: int
    """The beam that searches use, and the recall@10 that the check stage measured with it."""
    recall: float
    margin: NotRequired[float | None]
    """With it, a search ends once nothing is left that scores within this of its results."""
    sifts: NotRequired[bool]
    """Whether the blend may scan under a filter by one bit for each number."""
    disk_bytes: int
    whitened: bool
    spaces: NotRequired[Mapping[Literal["sequence", "image"], SpaceSummary]]
    """Its vector spaces beside the model's own."""
    events: int
    """Those that were stored when it was built."""
    event_weights: NotRequired[Mapping[str, float]]
    popular_half_life_seconds: NotRequired[float | None]
    tuning: Tuning
    comparison: NotRequired[Comparison | None]


class Training(TypedDict):
    likes: int
    """The likes that the model learns from. The latest are held out."""
    passes: Sequence[TrainingPass]
    """The loss curve."""
    gain: NotRequired[Figures | None]
    verdict: NotRequired[str | None]
    """What the job found, in one sentence."""


class Arm(TypedDict):
    share: float
    """It gets this over the sum of all shares of the users."""
    request: NotRequired[RecommendRequest]
    rules: NotRequired[Sequence[Rule] | None]
    """They replace the placement's."""
    explore: NotRequired[float | None]


class ArmReport(Arm):
    users: int
    click_through: float
    """The share of the users who clicked."""
    conversion: float
    """The share of the users who made a purchase that is credited to the placement."""
    revenue_per_user: float
    intervals: Intervals
    """At 95%. They hold however often you look."""
    difference: NotRequired[Sequence[float] | None]
    """
    The same for its `metric` less the control's. Null for the control, and while there is too
    little to compare.
    """


class Batch(TypedDict):
    requests: Sequence[RecommendRequest]
    """Up to 1,000, each a `RecommendRequest`."""
    distinct: NotRequired[bool | None]
    """Show no item twice. Earlier requests choose first."""


class BatchEntry1(TypedDict):
    error: Problem


class DataReport(TypedDict):
    totals: Sequence[TotalsSample]
    """The items and events that were stored, over 90 days. The last is of this moment."""
    census: NotRequired[Census | None]
    latest_events: UnknownShare
    """About the last thousand that were stored."""
    recommended: Coverage
    imports: Sequence[ImportRecord]
    """The last three of items and of events, newest first."""


class Experiment(TypedDict):
    name: str
    placement: str
    metric: Metric
    status: ExperimentStatus
    started_at: str
    stopped_at: NotRequired[str | None]
    kept: NotRequired[str | None]
    """The arm that became the placement."""
    winner: NotRequired[str | None]
    """The best of the arms that beat the control by `metric`, or the control if it beats all others."""
    warnings: Sequence[str]
    """Reasons to distrust the figures."""
    control: str
    """A JSON reader may lose the order of `arms`."""
    arms: Mapping[str, ArmReport]


class ExperimentDefinition(TypedDict):
    placement: Name
    """A saved one."""
    arms: Mapping[str, Arm]
    """2 to 8, by name. The first is the control."""
    metric: NotRequired[Metric]


class ExperimentList(TypedDict):
    experiments: Sequence[Experiment]
    next_cursor: NotRequired[str | None]


class Generation(Summary):
    id: int
    label: NotRequired[str | None]
    active: bool
    automatic: bool
    created_at: str
    revision: int
    was_active: bool
    """Whether it is active or ever has been. Only going back to such a one is a rollback."""


class GenerationList(TypedDict):
    generations: Sequence[Generation]
    next_cursor: NotRequired[str | None]


class PlacementDefinition(TypedDict):
    request: NotRequired[RecommendRequest]
    rules: NotRequired[Sequence[Rule]]
    """Up to 50."""
    explore: NotRequired[float]
    """The share of the slots that go to items that have had few chances."""
    public: NotRequired[bool]
    """Whether browsers may ask for it with no key. Anyone can then read its `fields`."""
    trust_browser_values: NotRequired[bool]
    """Whether the money that browsers report counts in its revenue and its experiments."""


class PlacementEdit(TypedDict):
    """A definition as it is sent or imported. It may be one that was read, with all that was beside it."""

    request: NotRequired[RecommendRequest]
    rules: NotRequired[Sequence[Rule]]
    explore: NotRequired[float]
    public: NotRequired[bool]
    trust_browser_values: NotRequired[bool]
    version: NotRequired[int | None]
    """The version that was changed, or 0 for a new placement."""
    name: NotRequired[str | None]
    updated_at: NotRequired[str | None]
    """It is ignored."""


class PlacementVersion(TypedDict):
    version: int
    created_at: str
    definition: NotRequired[PlacementDefinition | None]


class Preview(TypedDict):
    definition: NotRequired[PlacementDefinition | None]
    request: NotRequired[RecommendRequest | None]
    at: NotRequired[str | None]
    """The day or time for the rules and filters. By default now."""


class RecommendResponse(TypedDict):
    items: Sequence[Recommended]
    generation: int
    unknown_items: Sequence[str]
    unused_context: NotRequired[Sequence[str]]
    """The fields of `context` that the model does not read."""
    recommendation_id: str
    """An event on one of these items that carries it counts as a click on this response."""
    placement: NotRequired[str | None]
    arm: NotRequired[str | None]
    """The arm of the placement's experiment that answered."""


class Report(TypedDict):
    stage: Stage
    stage_progress: float
    eta_seconds: float | None
    """Null unless an earlier job had the same request and as much to do."""
    stage_eta_seconds: float | None
    """What is left of a stage that encodes, once its pace is known."""
    items: int
    items_encoded: int
    """Items whose vectors were computed since the job last started its encode stage."""
    items_reused: int
    items_without_vector: int
    unencoded_items: Sequence[UnencodedItem]
    """The first of those."""
    pictures: PictureReport | None
    chunks_by_worker: Mapping[str, int]
    """With several workers, how many chunks each has encoded."""
    waits_for_store: bool
    """Whether the object store is down, and the job waits for it."""
    memory_bytes: int
    """What its worker holds now."""
    peak_memory_bytes: int
    peak_gpu_bytes: int | None
    device: str | None
    gpu_fault: str | None
    """What is wrong with the GPU, if the job has given it up."""
    sizes: NotRequired[Mapping[str, Any]]
    recall: float | None
    cases: NotRequired[Mapping[str, Any] | None]
    """The bundle's reference cases."""
    events: int
    events_of_unknown_items: int
    """Those of them that count for nothing, since the catalogue lacks their item."""
    training: Training | None
    tuning: Tuning | None
    comparison: Comparison | None
    evaluation: NotRequired[Mapping[str, Any] | None]
    stage_seconds: Mapping[
        Literal[
            "prepare",
            "snapshot",
            "encode",
            "pictures",
            "graph",
            "behavior",
            "train",
            "sequence",
            "tune",
            "refit",
            "check",
            "publish",
            "clean",
            "evaluate",
        ],
        float,
    ]
    warnings: Sequence[str]


class SavedPlacement(PlacementDefinition):
    name: str
    version: int
    """Send it back with a change, which is then refused if someone else has saved meanwhile."""
    updated_at: str


class VersionList(TypedDict):
    versions: Sequence[PlacementVersion]
    next_cursor: NotRequired[str | None]


BatchEntry: TypeAlias = RecommendResponse | BatchEntry1


class BatchResponse(TypedDict):
    responses: Sequence[BatchEntry]
    """In the order of the requests."""


class Job(Report):
    id: int
    kind: JobKind
    status: Status
    progress: float
    generation: NotRequired[int | None]
    activated: bool
    """Whether the job made its generation the active one."""
    error: NotRequired[ApiError | None]
    label: NotRequired[str | None]
    automatic: bool
    crashes: int
    created_at: str
    started_at: NotRequired[str | None]
    finished_at: NotRequired[str | None]


class JobList(TypedDict):
    jobs: Sequence[Job]
    next_cursor: NotRequired[str | None]


class PublicResponse(RecommendResponse):
    token: str
    """The one to send from now on."""
