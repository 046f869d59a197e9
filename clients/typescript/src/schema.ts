// Written by clients/generate.py. Do not edit. Hash: 38b0a475cc812bca599af681ee06e10b
export type paths = Record<string, never>;
export type webhooks = Record<string, never>;
export interface components {
    schemas: {
        /** @enum {string} */
        Action: "pin" | "boost" | "bury" | "block";
        Added: {
            /** Format: int64 */
            added: number;
            /**
             * Format: int64
             * @description Those whose `id` was stored already, or whose line of a basket was.
             */
            duplicates: number;
            /**
             * Format: int64
             * @description Those from before their user was erased, which are not stored.
             */
            erased: number;
        };
        ApiError: {
            code: components["schemas"]["ErrorCode"];
            detail: string;
        };
        AppliedRule: {
            /** @description Its place in `rules`, counted from 0. */
            index: number;
            action: components["schemas"]["Action"];
            name?: string | null;
        };
        Arm: {
            /**
             * Format: double
             * @description It gets this over the sum of all shares of the users.
             */
            share: number;
            request?: components["schemas"]["RecommendRequest"];
            /** @description They replace the placement's. */
            rules?: components["schemas"]["Rule"][] | null;
            /** Format: double */
            explore?: number | null;
        };
        ArmReport: components["schemas"]["Arm"] & {
            /** Format: int64 */
            users: number;
            /**
             * Format: double
             * @description The share of the users who clicked.
             */
            click_through: number;
            /**
             * Format: double
             * @description The share of the users who made a purchase that is credited to the placement.
             */
            conversion: number;
            /** Format: double */
            revenue_per_user: number;
            /** @description At 95%. They hold however often you look. */
            intervals: components["schemas"]["Intervals"];
            /**
             * @description The same for its `metric` less the control's. Null for the control, and while there is too
             *     little to compare.
             */
            difference?: number[] | null;
        };
        Attribute: components["schemas"]["Scalar"] | components["schemas"]["Scalar"][] | null;
        AvailableSignals: {
            /** @description A model, for the strategy `model`. */
            model: boolean;
            /** @description A model that encodes `text`. */
            text: boolean;
            /** @description A like of some item, for `behavior` and `popular`. */
            events: boolean;
            /** @description Two items in one basket, for `together`. */
            baskets: boolean;
            /** @description The items' pictures, for `visual`. */
            pictures: boolean;
            /** @description A model from `nextup train`, for `sequence`. */
            sequence: boolean;
        };
        Batch: {
            /** @description Up to 1,000, each a `RecommendRequest`. */
            requests: components["schemas"]["RecommendRequest"][];
            /** @description Show no item twice. Earlier requests choose first. */
            distinct?: boolean | null;
        };
        BatchEntry: components["schemas"]["RecommendResponse"] | {
            error: components["schemas"]["Problem"];
        };
        BatchResponse: {
            /** @description In the order of the requests. */
            responses: components["schemas"]["BatchEntry"][];
        };
        Boost: {
            filter: Record<string, unknown>;
            /** Format: float */
            factor: number;
        };
        Capabilities: {
            /** Format: int64 */
            generation: number;
            /** @description The first thousand names that an attribute has had. */
            attributes: string[];
            /** @description Whether the data is the demo's, whose events and clicks are simulated. */
            simulated: boolean;
            has: components["schemas"]["AvailableSignals"];
        };
        /** @description An item of the history that speaks for the recommended one. */
        Cause: {
            id: string;
            /**
             * Format: float
             * @description The cosine of the two.
             */
            content: number;
            /**
             * Format: float
             * @description The cosine of their words and attributes, if those count and it is not 0.
             */
            words?: number;
            /**
             * Format: float
             * @description The same for their pictures.
             */
            visual?: number;
            /**
             * Format: float
             * @description How strongly users go from the one to the other.
             */
            behavior: number;
        };
        Census: {
            /** Format: date-time */
            counted_at: string;
            all: components["schemas"]["UnknownShare"];
            /** @description The 90 days that end with the latest event, oldest first. A day with no event is left out. */
            days: components["schemas"]["DayOfEvents"][];
            /**
             * Format: int64
             * @description The events from before those days.
             */
            earlier: number;
            /**
             * Format: int64
             * @description The events that have no time, or one in the future.
             */
            undated: number;
        };
        /** @description New settings against the active generation's, by NDCG@10 on the same held-out events. */
        Comparison: {
            outcome: components["schemas"]["Outcome"];
            users: number;
            note: string;
        };
        /** @description How much of a score each signal accounts for. */
        Contributions: {
            /** Format: float */
            content: number;
            /**
             * Format: float
             * @description Shared words and attributes, or the words of `text`. It is left out if it is 0.
             */
            words?: number;
            /**
             * Format: float
             * @description Alike pictures. It is left out if it is 0.
             */
            visual?: number;
            /** Format: float */
            behavior: number;
            /** Format: float */
            popularity: number;
        };
        Coverage: {
            /**
             * Format: date-time
             * @description When counting began.
             */
            since: string;
            /**
             * Format: int64
             * @description The items of the catalogue that a response has had.
             */
            items: number;
            /** @description If not, it is estimated from a sample. */
            is_exact: boolean;
        };
        DataReport: {
            /** @description The items and events that were stored, over 90 days. The last is of this moment. */
            totals: components["schemas"]["TotalsSample"][];
            census?: components["schemas"]["Census"] | null;
            /** @description About the last thousand that were stored. */
            latest_events: components["schemas"]["UnknownShare"];
            recommended: components["schemas"]["Coverage"];
            /** @description The last three of items and of events, newest first. */
            imports: components["schemas"]["ImportRecord"][];
        };
        DayOfEvents: {
            /**
             * Format: date
             * @description In UTC.
             */
            day: string;
            /** Format: int64 */
            events: number;
        };
        DayReport: components["schemas"]["Rate"] & components["schemas"]["Sales"] & {
            /**
             * Format: date
             * @description In UTC. Clicks and purchases count on the day of their response.
             */
            day: string;
        };
        Deleted_String: {
            id: string;
            deleted: boolean;
        };
        Deleted_i64: {
            /** Format: int64 */
            id: number;
            deleted: boolean;
        };
        Erased: {
            id: string;
            deleted: boolean;
            /** Format: int64 */
            events_deleted: number;
        };
        /**
         * @description These names are API: they are the `code` of a problem and of a job's error.
         * @enum {string}
         */
        ErrorCode: "invalid_request" | "unauthorized" | "forbidden" | "not_found" | "method_not_allowed" | "conflict" | "precondition_failed" | "too_large" | "overloaded" | "rate_limited" | "timeout" | "not_ready" | "unavailable" | "memory_budget" | "model" | "catalog" | "unencodable_items" | "integrity_check" | "quality_check" | "worker_crashed" | "internal";
        Evaluate: {
            generation?: components["schemas"]["Name"] | null;
            /** @description `next-item`, which is the default, `basket-completion` or `next-basket`. */
            task?: string | null;
            /** @description `leave-one-out`, `time` or `replay`. By default the first, or `time` for baskets or with a `cutoff`. */
            split?: string | null;
            /** @description A date or a time. By default it comes before the latest tenth of the events. */
            cutoff?: string | null;
            /**
             * @description The length of a page.
             * @default 10
             */
            k?: number | null;
            /** @default 50000 */
            max_users?: number | null;
        };
        Event: {
            user: string;
            /** @description An id or an alias, which the catalogue need not have yet. */
            item: string;
            /** Format: date-time */
            time?: string | null;
            type?: string | null;
            /** Format: double */
            weight?: number | null;
            basket?: string | null;
            id?: string | null;
            recommendation_id?: string | null;
            /**
             * Format: double
             * @description The money that it brought.
             */
            value?: number | null;
        };
        Experiment: {
            name: string;
            placement: string;
            metric: components["schemas"]["Metric"];
            status: components["schemas"]["ExperimentStatus"];
            /** Format: date-time */
            started_at: string;
            /** Format: date-time */
            stopped_at?: string | null;
            /** @description The arm that became the placement. */
            kept?: string | null;
            /** @description The best of the arms that beat the control by `metric`, or the control if it beats all others. */
            winner?: string | null;
            /** @description Reasons to distrust the figures. */
            warnings: string[];
            /** @description A JSON reader may lose the order of `arms`. */
            control: string;
            arms: {
                [key: string]: components["schemas"]["ArmReport"];
            };
        };
        ExperimentDefinition: {
            /** @description A saved one. */
            placement: components["schemas"]["Name"];
            /** @description 2 to 8, by name. The first is the control. */
            arms: {
                [key: string]: components["schemas"]["Arm"];
            };
            metric?: components["schemas"]["Metric"];
        };
        ExperimentList: {
            experiments: components["schemas"]["Experiment"][];
            next_cursor?: string | null;
        };
        /** @enum {string} */
        ExperimentStatus: "running" | "stopped";
        Explanation: {
            /** @description Their absolute values add up to 1. A negative one spoke against the item. */
            signals: components["schemas"]["Contributions"];
            history: components["schemas"]["Cause"][];
            /**
             * Format: float
             * @description The sum of the weights of the item's likes. With none, it is not popular at all.
             */
            likes: number;
            /**
             * Format: float
             * @description The product of the boosts that apply.
             */
            boost: number;
            /** @description The placement's rules that moved it. */
            rules?: components["schemas"]["AppliedRule"][];
            live?: components["schemas"]["LiveCounts"] | null;
        };
        Facets: {
            /** @description Those that pass the filter, and the server's own. */
            items: number;
            /** @description Their values of the attribute, the commonest first. */
            values: components["schemas"]["ValueCount"][];
            /** @description False if they have more values than these. */
            complete: boolean;
        };
        Figures: {
            /** Format: double */
            old_ndcg: number;
            /** Format: double */
            new_ndcg: number;
            /** @description The 95% confidence interval of the new less the old, paired by user. */
            interval: number[];
        };
        Generation: components["schemas"]["Summary"] & {
            /** Format: int64 */
            id: number;
            label?: string | null;
            active: boolean;
            automatic: boolean;
            /** Format: date-time */
            created_at: string;
            /** Format: int64 */
            revision: number;
            /** @description Whether it is active or ever has been. Only going back to such a one is a rollback. */
            was_active: boolean;
        };
        GenerationList: {
            generations: components["schemas"]["Generation"][];
            next_cursor?: string | null;
        };
        GenerationRate: components["schemas"]["Rate"] & {
            /** Format: int64 */
            generation: number;
        };
        Health: {
            /** @example ready */
            status: string;
            /** Format: int64 */
            generation?: number | null;
        };
        HistoryItem: (string | number) | {
            /** @description An integer stands for its decimal string. */
            id: string | number;
            /** @description Negative for a dislike. */
            weight?: number | null;
            /** @description RFC 3339, or Unix time. */
            time?: string | number | null;
        };
        /** @enum {string} */
        ImportKind: "items" | "events";
        ImportOutcome: {
            /**
             * Format: int64
             * @description Those that were read, without the skipped ones.
             */
            rows: number;
            /** Format: int64 */
            added: number;
            /**
             * Format: int64
             * @description Items that were replaced, or events that were corrected.
             */
            changed: number;
            /** Format: int64 */
            deleted: number;
            /** Format: int64 */
            skipped_rows: number;
            /** @description The first 50 of the skipped rows. */
            rejected: components["schemas"]["RejectedRow"][];
        };
        ImportRecord: components["schemas"]["ImportOutcome"] & {
            kind: components["schemas"]["ImportKind"];
            /** Format: date-time */
            finished_at: string;
            /** @description The first 50. */
            files: string[];
            /** @description Why nothing was imported. */
            error?: string | null;
        };
        Intervals: {
            click_through: number[];
            conversion: number[];
            revenue_per_user: number[];
        };
        /**
         * @description An id and any attributes. Those in `aliases` work wherever the id does.
         * @example {
         *       "id": "mug-1",
         *       "title": "Blue enamel mug",
         *       "price": 12.5,
         *       "tags": [
         *         "kitchen"
         *       ]
         *     }
         */
        Item: {
            id: components["schemas"]["Name"];
        } & {
            [key: string]: components["schemas"]["Attribute"];
        };
        ItemList: {
            items: components["schemas"]["Item"][];
            next_cursor?: string | null;
        };
        /**
         * @example {
         *       "id": "mug-1",
         *       "vector": [
         *         0.12,
         *         -0.4,
         *         0.91
         *       ]
         *     }
         */
        ItemVector: {
            /** @description An id or an alias, which the catalogue need not have yet. */
            id: components["schemas"]["Name"];
            /** @description As wide as the table's rows. */
            vector: number[];
            /**
             * Format: float
             * @description For a table with biases. By default the item's bias in the table, or else 0.
             */
            bias?: number | null;
        };
        Job: components["schemas"]["Report"] & {
            /** Format: int64 */
            id: number;
            kind: components["schemas"]["JobKind"];
            status: components["schemas"]["Status"];
            /** Format: double */
            progress: number;
            /** Format: int64 */
            generation?: number | null;
            /** @description Whether the job made its generation the active one. */
            activated: boolean;
            error?: components["schemas"]["ApiError"] | null;
            label?: string | null;
            automatic: boolean;
            /** Format: int64 */
            crashes: number;
            /** Format: date-time */
            created_at: string;
            /** Format: date-time */
            started_at?: string | null;
            /** Format: date-time */
            finished_at?: string | null;
        };
        /** @enum {string} */
        JobKind: "reindex" | "train" | "evaluate";
        JobList: {
            jobs: components["schemas"]["Job"][];
            next_cursor?: string | null;
        };
        /** @description The users who liked an item, each halved for every half-life since. */
        LiveCounts: {
            /**
             * Format: int64
             * @description From its first event to the site's latest.
             */
            age_seconds: number;
            /** Format: float */
            count_10_minutes: number;
            /** Format: float */
            count_1_hour: number;
            /** Format: float */
            count_6_hours: number;
            /** Format: float */
            count_3_days: number;
        };
        LoggedIn: {
            /** Format: int64 */
            events_merged: number;
        };
        Login: {
            /** @description The user's, from `POST /v1/users/{id}/token`. */
            token: string;
            /** @description The token that the browser had until now. */
            visitor: string;
        };
        Member: {
            /** @description The host's name, and the start of the id of its data dir. */
            name: string;
            /**
             * Format: int64
             * @description The one that a replica serves.
             */
            generation?: number | null;
            /**
             * Format: int64
             * @description That of the latest write to items that a replica has applied.
             */
            revision?: number | null;
            /** Format: date-time */
            seen_at: string;
        };
        Memory: {
            /** Format: int64 */
            budget_bytes: number;
            /** Format: int64 */
            used_bytes?: number | null;
            /** Format: int64 */
            server_bytes?: number | null;
            /** Format: int64 */
            worker_bytes?: number | null;
            reserved_bytes: {
                [key: string]: number;
            };
            /**
             * Format: int64
             * @description The page cache that is wanted for full speed.
             */
            working_set_bytes?: number | null;
            split: Record<string, unknown>;
        };
        MemoryHistory: {
            /** Format: int64 */
            budget_bytes: number;
            /** Format: int64 */
            every_seconds: number;
            /** @description Oldest first. */
            samples: components["schemas"]["MemorySample"][];
        };
        MemorySample: {
            /** Format: date-time */
            time: string;
            /**
             * Format: int64
             * @description Measured: anonymous and shared memory.
             */
            server_bytes: number;
            /**
             * Format: int64
             * @description The same of the server's own worker.
             */
            worker_bytes: number;
            /** @description What is set aside in the server's share, for `request`, `connection` and `model`. */
            reserved_bytes: {
                [key: string]: number;
            };
            /** Format: int64 */
            gpu_bytes?: number | null;
        };
        Merge: {
            from: components["schemas"]["Name"];
        };
        Merged: {
            id: string;
            /** Format: int64 */
            events_merged: number;
        };
        /**
         * @description The one that decides: the share of users who clicked, the share who bought, or the revenue per user.
         * @enum {string}
         */
        Metric: "click_through" | "conversion" | "revenue_per_user";
        /** @description An integer stands for its decimal string. */
        Name: string | number;
        /**
         * @example {
         *       "user": "u-17",
         *       "item": "mug-1",
         *       "type": "purchase",
         *       "basket": "order-1042"
         *     }
         */
        NewEvent: {
            user?: components["schemas"]["Name"] | null;
            /** @description An id or an alias, which the catalogue need not have yet. */
            item: components["schemas"]["Name"];
            time?: components["schemas"]["Time"] | null;
            type?: components["schemas"]["Name"] | null;
            /**
             * Format: double
             * @description Negative for a dislike, and 0 for an impression.
             */
            weight?: number | null;
            basket?: components["schemas"]["Name"] | null;
            id?: components["schemas"]["Name"] | null;
            recommendation_id?: components["schemas"]["Name"] | null;
            /**
             * Format: double
             * @description The money that it brought. Negative for a refund.
             */
            value?: number | null;
        };
        /** @enum {string} */
        Outcome: "passed" | "worse" | "skipped";
        /** @description What became of the items' pictures. Each count is of items. */
        PictureReport: {
            /** Format: int32 */
            items_encoded: number;
            /** Format: int32 */
            items_reused: number;
            /** Format: int32 */
            items_without_vector: number;
            /** @description The first of those. */
            unencoded_items: components["schemas"]["UnencodedItem"][];
            /** @description Null if there was nothing to encode. */
            device?: string | null;
        };
        Placement: components["schemas"]["Rate"] & components["schemas"]["Sales"] & {
            /** @description `(none)` for requests that name none, and `(other)` for names past the limit. */
            placement: string;
            /** @description The newest ten, and all that are kept. */
            generations: components["schemas"]["GenerationRate"][];
            /** @description Oldest first. A day on which it served nothing is left out. */
            daily: components["schemas"]["DayReport"][];
        };
        PlacementDefinition: {
            request?: components["schemas"]["RecommendRequest"];
            /**
             * @description Up to 50.
             * @default []
             */
            rules?: components["schemas"]["Rule"][];
            /**
             * Format: double
             * @description The share of the slots that go to items that have had few chances.
             * @default 0
             */
            explore?: number;
            /**
             * @description Whether browsers may ask for it with no key. Anyone can then read its `fields`.
             * @default false
             */
            public?: boolean;
            /**
             * @description Whether the money that browsers report counts in its revenue and its experiments.
             * @default false
             */
            trust_browser_values?: boolean;
        };
        /** @description A definition as it is sent or imported. It may be one that was read, with all that was beside it. */
        PlacementEdit: {
            request?: components["schemas"]["RecommendRequest"];
            /** @default [] */
            rules?: components["schemas"]["Rule"][];
            /**
             * Format: double
             * @default 0
             */
            explore?: number;
            /** @default false */
            public?: boolean;
            /** @default false */
            trust_browser_values?: boolean;
            /**
             * Format: int64
             * @description The version that was changed, or 0 for a new placement.
             * @default null
             */
            version?: number | null;
            /** @default null */
            name?: string | null;
            /**
             * @description It is ignored.
             * @default null
             */
            updated_at?: string | null;
        };
        PlacementList: {
            /** Format: int32 */
            days: number;
            /**
             * Format: int64
             * @description A purchase is credited to a click on its item that came at most so many days before it.
             */
            attribution_days: number;
            /** @description Those that served in the period, the most served first. */
            placements: components["schemas"]["Placement"][];
            /** @description The names of those that are saved. */
            saved: string[];
            next_cursor?: string | null;
        };
        PlacementVersion: {
            /** Format: int64 */
            version: number;
            /** Format: date-time */
            created_at: string;
            definition?: components["schemas"]["PlacementDefinition"] | null;
        };
        Preview: {
            definition?: components["schemas"]["PlacementDefinition"] | null;
            request?: components["schemas"]["RecommendRequest"] | null;
            /** @description The day or time for the rules and filters. By default now. */
            at?: string | null;
        };
        /** @description RFC 9457 problem details. */
        Problem: {
            type: string;
            title?: string | null;
            /** Format: int32 */
            status: number;
            code: components["schemas"]["ErrorCode"];
            /** @description Names the field, and what was expected. */
            detail: string;
            /**
             * Format: int64
             * @description The job that builds the first generation.
             */
            job?: number | null;
            stage?: components["schemas"]["Stage"] | null;
            /** Format: double */
            progress?: number | null;
        };
        PublicAdded: {
            /** Format: int64 */
            added: number;
            /**
             * Format: int64
             * @description Those that were stored already.
             */
            duplicates: number;
            /** @description The one to send from now on. */
            token: string;
        };
        PublicEvent: {
            /** @description An id or an alias. */
            item: components["schemas"]["Name"];
            type?: components["schemas"]["Name"] | null;
            basket?: components["schemas"]["Name"] | null;
            id?: components["schemas"]["Name"] | null;
            recommendation_id?: components["schemas"]["Name"] | null;
            /**
             * Format: double
             * @description The money that it brought. Only a placement with `trust_browser_values` counts it.
             */
            value?: number | null;
        };
        PublicEvents: {
            /** @description Without one, the request starts a new visitor. */
            token?: string | null;
            /** @description Up to 100. */
            events: components["schemas"]["PublicEvent"][];
        };
        PublicRequest: {
            /** @description A saved placement that is public. */
            placement: components["schemas"]["Name"];
            /** @description Without one, the request starts a new visitor. */
            token?: string | null;
            /** @description Up to 100, oldest first. They come after the visitor's stored events. */
            history?: components["schemas"]["Name"][] | null;
            /** @description Up to 500 items never to return. */
            exclude?: components["schemas"]["Name"][] | null;
        };
        PublicResponse: components["schemas"]["RecommendResponse"] & {
            /** @description The one to send from now on. */
            token: string;
        };
        /** @enum {string} */
        RankerKind: "default" | "linear" | "network" | "live" | "model" | "model_and_behavior";
        Rate: {
            /**
             * Format: int64
             * @description Responses that had an item.
             */
            served: number;
            /**
             * Format: int64
             * @description Those of them of which an item was clicked.
             */
            clicked: number;
            /** Format: double */
            click_through: number;
            /** @description Wilson's 95% confidence interval of `click_through`. */
            interval: number[];
        };
        RecommendRequest: {
            /** @description Up to 10,000, oldest first. Unknown ids are skipped, and listed in `unknown_items`. */
            history?: components["schemas"]["HistoryItem"][] | null;
            user?: components["schemas"]["Name"] | null;
            /** @description Only the user's events of these types count. */
            event_types?: string[] | null;
            /** @description A free-text query. */
            text?: string | null;
            /** @description A query vector that was computed elsewhere. */
            vector?: number[] | null;
            /** @description Items to steer away from. */
            negative?: components["schemas"]["Name"][] | null;
            /** @default 10 */
            limit?: number | null;
            /** @default 0 */
            offset?: number | null;
            /** @description Attributes with a value, or with `$ne $in $nin $lt $lte $gt $gte $exists`, joined by `$and $or $not`. */
            filter?: Record<string, unknown> | null;
            /** @description Items never to return. */
            exclude?: components["schemas"]["Name"][] | null;
            /** @description Whether the whole history is among those. True unless `only_seen` is. */
            exclude_seen?: boolean | null;
            /** @description Buy again: only items of the history, by how often, how lately and how regularly they came. */
            only_seen?: boolean | null;
            /** @description Rank only these. */
            candidates?: components["schemas"]["Name"][] | null;
            /** @description Fields of the request and the user, for a model that reads them. */
            context?: Record<string, unknown> | null;
            /** @description Up to 20. A factor over 1 lifts the items that pass its filter. */
            boost?: components["schemas"]["Boost"][] | null;
            /**
             * Format: float
             * @description How much variety counts against relevance.
             */
            diversity?: number | null;
            /** @description An attribute, of whose values each may come `group_size` times. */
            group_by?: string | null;
            group_size?: number | null;
            /** @description Attributes to return. */
            fields?: string[] | null;
            /** @description Return each signal's share, and the history items behind it. */
            explain?: boolean | null;
            strategy?: components["schemas"]["Strategy"] | null;
            /**
             * @description Fill the page with popular items when there is too little to go on.
             * @default true
             */
            fallback?: boolean | null;
            /** @description Score every item. */
            exact?: boolean | null;
            generation?: components["schemas"]["Name"] | null;
            placement?: components["schemas"]["Name"] | null;
        };
        RecommendResponse: {
            items: components["schemas"]["Recommended"][];
            /** Format: int64 */
            generation: number;
            unknown_items: string[];
            /** @description The fields of `context` that the model does not read. */
            unused_context?: string[];
            /** @description An event on one of these items that carries it counts as a click on this response. */
            recommendation_id: string;
            placement?: string | null;
            /** @description The arm of the placement's experiment that answered. */
            arm?: string | null;
        };
        Recommended: {
            id: string;
            /** Format: float */
            score: number;
            source: components["schemas"]["Source"];
            fields?: Record<string, unknown> | null;
            explain?: components["schemas"]["Explanation"] | null;
        };
        Reindex: {
            /** @description A folder on the worker's machine, or `hf:OWNER/NAME[@REV]`. */
            model?: string | null;
            /** @description With no `model`, keep the active generation's and its settings, whatever the server was started with. */
            keep_model?: boolean | null;
            /** @description A generation with a label is kept until it is deleted. */
            label?: string | null;
            /** @default true */
            activate?: boolean | null;
            /** @description Publish it despite low recall or worse recommendations. */
            force?: boolean | null;
            /** @description Build the graph, the whitening and the blend anew. */
            full?: boolean | null;
            /** @description Leave out the sequence model that training has made. */
            drop_sequence?: boolean | null;
            /** @description `pooling`, `max_tokens`, `item_prompt` and `query_prompt`, as the settings of those names. */
            overrides?: Record<string, unknown> | null;
        };
        RejectedRow: {
            file: string;
            /** @description Such as `line 7`. */
            place: string;
            reason: string;
        };
        Report: {
            /** @default prepare */
            stage: components["schemas"]["Stage"];
            /**
             * Format: double
             * @default 0
             */
            stage_progress: number;
            /**
             * Format: double
             * @description Null unless an earlier job had the same request and as much to do.
             * @default null
             */
            eta_seconds: number | null;
            /**
             * Format: double
             * @description What is left of a stage that encodes, once its pace is known.
             * @default null
             */
            stage_eta_seconds: number | null;
            /**
             * Format: int32
             * @default 0
             */
            items: number;
            /**
             * Format: int32
             * @description Items whose vectors were computed since the job last started its encode stage.
             * @default 0
             */
            items_encoded: number;
            /**
             * Format: int32
             * @default 0
             */
            items_reused: number;
            /**
             * Format: int32
             * @default 0
             */
            items_without_vector: number;
            /**
             * @description The first of those.
             * @default []
             */
            unencoded_items: components["schemas"]["UnencodedItem"][];
            /** @default null */
            pictures: components["schemas"]["PictureReport"] | null;
            /**
             * @description With several workers, how many chunks each has encoded.
             * @default {}
             */
            chunks_by_worker: {
                [key: string]: number;
            };
            /**
             * @description Whether the object store is down, and the job waits for it.
             * @default false
             */
            waits_for_store: boolean;
            /**
             * Format: int64
             * @description What its worker holds now.
             * @default 0
             */
            memory_bytes: number;
            /**
             * Format: int64
             * @default 0
             */
            peak_memory_bytes: number;
            /**
             * Format: int64
             * @default null
             */
            peak_gpu_bytes: number | null;
            /** @default null */
            device: string | null;
            /**
             * @description What is wrong with the GPU, if the job has given it up.
             * @default null
             */
            gpu_fault: string | null;
            sizes?: Record<string, unknown>;
            /**
             * Format: double
             * @default null
             */
            recall: number | null;
            /** @description The bundle's reference cases. */
            cases?: Record<string, unknown> | null;
            /**
             * Format: int64
             * @default 0
             */
            events: number;
            /**
             * Format: int64
             * @description Those of them that count for nothing, since the catalogue lacks their item.
             * @default 0
             */
            events_of_unknown_items: number;
            /** @default null */
            training: components["schemas"]["Training"] | null;
            /** @default null */
            tuning: components["schemas"]["Tuning"] | null;
            /** @default null */
            comparison: components["schemas"]["Comparison"] | null;
            evaluation?: Record<string, unknown> | null;
            /** @default {} */
            stage_seconds: {
                [key: string]: number;
            };
            /** @default [] */
            warnings: string[];
        };
        Restore: {
            /** Format: int64 */
            version: number;
        };
        Rotated: {
            revoked: boolean;
        };
        Rotation: {
            /**
             * @description Whether all tokens so far stop working now, and not at the next rotation.
             * @default false
             */
            revoke?: boolean | null;
        };
        Rule: {
            action: components["schemas"]["Action"];
            /** @description For people, and for `explain`. */
            name?: string | null;
            /** @description A pin needs these. Any other rule takes them or a `filter`. */
            items?: components["schemas"]["Name"][] | null;
            filter?: Record<string, unknown> | null;
            /**
             * @description Of a pin's first item, counted from 1.
             * @default 1
             */
            position?: number | null;
            /**
             * Format: double
             * @description Of a boost.
             */
            factor?: number | null;
            /** @description A day or a time, in UTC unless it has an offset. */
            from?: string | null;
            /** @description A bare day includes that day. */
            until?: string | null;
        };
        Sales: {
            /**
             * Format: int64
             * @description The distinct users that its requests named.
             */
            users: number;
            /**
             * Format: int64
             * @description Those of them who made a purchase that is credited to it.
             */
            buyers: number;
            /** Format: double */
            conversion: number;
            /**
             * Format: int64
             * @description The lines of orders that are credited to it, also after requests that named no user.
             */
            purchases: number;
            /**
             * Format: double
             * @description The sum of their values, less refunds.
             */
            revenue: number;
        };
        SavedPlacement: components["schemas"]["PlacementDefinition"] & {
            name: string;
            /**
             * Format: int64
             * @description Send it back with a change, which is then refused if someone else has saved meanwhile.
             */
            version: number;
            /** Format: date-time */
            updated_at: string;
        };
        Scalar: string | number | boolean;
        SearchResult: {
            /** @description The one that has this id or title, then the closest matches, and of those the most popular. */
            items: components["schemas"]["Item"][];
            /** @description How many items match, on this page or not. */
            total: number;
            /** @description Always true, since every item is searched. */
            complete: boolean;
        };
        ServerStatus: {
            /** Format: int64 */
            items: number;
            /** Format: int64 */
            events: number;
            /**
             * Format: int64
             * @description New or edited items that wait for a vector.
             */
            pending_items: number;
            /**
             * Format: int64
             * @description Those whose pictures wait for a vector.
             */
            pending_pictures: number;
            /** Format: int64 */
            items_without_vector: number;
            /**
             * Format: int64
             * @description The one that this server serves.
             */
            generation?: number | null;
            model?: string | null;
            /** @description Where its items were encoded. */
            device?: string | null;
            /** @description While it is true, no automatic re-index activates its generation. */
            rolled_back: boolean;
            problems: string[];
            memory: components["schemas"]["Memory"];
            /** @description Empty with the embedded database, as is `workers`. */
            replicas: components["schemas"]["Member"][];
            workers: components["schemas"]["Member"][];
        };
        /** @enum {string} */
        Source: "personal" | "popular" | "pinned" | "explore";
        SpaceSummary: {
            /** Format: int32 */
            items_with_vector: number;
            dim: number;
            /** @description The beam that searches use, and the recall@10 that was measured with it. */
            ef: number;
            /** Format: double */
            recall: number;
            /**
             * Format: float
             * @description As in a generation.
             */
            margin?: number | null;
        };
        /**
         * @description A re-index goes from `prepare` to `clean`. An evaluation has only `evaluate`.
         * @enum {string}
         */
        Stage: "prepare" | "snapshot" | "encode" | "pictures" | "graph" | "behavior" | "train" | "sequence" | "tune" | "refit" | "check" | "publish" | "clean" | "evaluate";
        /** @enum {string} */
        Status: "queued" | "running" | "succeeded" | "failed" | "canceled";
        Stop: {
            keep?: components["schemas"]["Name"] | null;
        };
        /**
         * @description The tuned blend, the model's score alone, that of `nextup train` alone, what follows what, what shares a basket, trending, or pictures alone.
         * @enum {string}
         */
        Strategy: "auto" | "model" | "sequence" | "behavior" | "together" | "popular" | "visual";
        /** @description What lists of generations show. */
        Summary: {
            model: string;
            /** @description A hash of the model's files and settings. */
            model_fingerprint?: string;
            precision?: string | null;
            /** @description Where the items were encoded. */
            device: string;
            /** Format: int32 */
            items: number;
            /** Format: int32 */
            items_without_vector: number;
            dim: number;
            metric: string;
            /** @description The beam that searches use, and the recall@10 that the check stage measured with it. */
            ef: number;
            /** Format: double */
            recall: number;
            /**
             * Format: float
             * @description With it, a search ends once nothing is left that scores within this of its results.
             */
            margin?: number | null;
            /** @description Whether the blend may scan under a filter by one bit for each number. */
            sifts?: boolean;
            /** Format: int64 */
            disk_bytes: number;
            whitened: boolean;
            /** @description Its vector spaces beside the model's own. */
            spaces?: {
                [key: string]: components["schemas"]["SpaceSummary"];
            };
            /**
             * Format: int64
             * @description Those that were stored when it was built.
             */
            events: number;
            event_weights?: {
                [key: string]: number;
            };
            /** Format: double */
            popular_half_life_seconds?: number | null;
            tuning: components["schemas"]["Tuning"];
            comparison?: components["schemas"]["Comparison"] | null;
        };
        /** @description RFC 3339, or Unix seconds or milliseconds. */
        Time: string | number | Date;
        TokenRequest: {
            /**
             * Format: int64
             * @description In seconds.
             * @default 86400
             */
            expires_in?: number | null;
        };
        /** @description The counts hold until the next sample. */
        TotalsSample: {
            /** Format: date-time */
            time: string;
            /** Format: int64 */
            items: number;
            /** Format: int64 */
            events: number;
        };
        Train: {
            /** @description A generation with a label is kept until it is deleted. */
            label?: string | null;
            /**
             * @description Serve the generation if the model improves the blend.
             * @default true
             */
            activate?: boolean | null;
            /** @description Serve it even if it does not, for the sake of the strategy `sequence`. */
            force?: boolean | null;
            /** @description Start from no earlier weights, and build the graph and the whitening anew. */
            full?: boolean | null;
        };
        Training: {
            /**
             * Format: int64
             * @description The likes that the model learns from. The latest are held out.
             */
            likes: number;
            /** @description The loss curve. */
            passes: components["schemas"]["TrainingPass"][];
            gain?: components["schemas"]["Figures"] | null;
            /** @description What the job found, in one sentence. */
            verdict?: string | null;
        };
        TrainingPass: {
            /** Format: double */
            loss: number;
            /** Format: double */
            held_out_loss: number;
            /**
             * Format: double
             * @description NDCG@10 of the model alone.
             */
            held_out_ndcg: number;
        };
        Tuning: {
            ranker: components["schemas"]["RankerKind"];
            /** @description The held-out events that it learnt from. */
            examples: number;
            /**
             * Format: double
             * @description The cross-entropy of the default weights and of the ranker, on examples not learnt from.
             */
            default_loss?: number | null;
            /** Format: double */
            loss?: number | null;
            /**
             * Format: double
             * @description NDCG@10 on the events of users that it has not learnt from.
             */
            ndcg?: number | null;
            behavior?: components["schemas"]["Figures"] | null;
            blend?: components["schemas"]["Figures"] | null;
            replay?: components["schemas"]["Figures"] | null;
            /** @description Whether an earlier job did the tuning. */
            inherited: boolean;
        };
        UnencodedItem: {
            id: string;
            reason: string;
        };
        UnknownShare: {
            /** Format: int64 */
            events: number;
            /**
             * Format: int64
             * @description Those of them whose item the catalogue lacks.
             */
            of_unknown_items: number;
            /** @description Up to five of those items. */
            examples: string[];
        };
        UserEvents: {
            id: string;
            events: components["schemas"]["Event"][];
            next_cursor?: string | null;
        };
        UserList: {
            users: string[];
            next_cursor?: string | null;
        };
        UserToken: {
            token: string;
            /** Format: date-time */
            expires_at: string;
        };
        ValueCount: {
            value: unknown;
            /** Format: int32 */
            items: number;
        };
        VectorsWritten: {
            /** @description Those that were new or differed. */
            stored: number;
            unchanged: number;
            /** @description Those that the catalogue has no item for. They are used once it has. */
            without_item: number;
            /** @description Those that are served only after the next re-index, which starts by itself. */
            waiting: number;
        };
        VersionList: {
            versions: components["schemas"]["PlacementVersion"][];
            next_cursor?: string | null;
        };
        Written: {
            /** Format: int64 */
            added: number;
            /** Format: int64 */
            replaced: number;
            /** Format: int64 */
            unchanged: number;
        };
    };
    responses: never;
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
export type Action = components['schemas']['Action'];
export type Added = components['schemas']['Added'];
export type ApiError = components['schemas']['ApiError'];
export type AppliedRule = components['schemas']['AppliedRule'];
export type Arm = components['schemas']['Arm'];
export type ArmReport = components['schemas']['ArmReport'];
export type Attribute = components['schemas']['Attribute'];
export type AvailableSignals = components['schemas']['AvailableSignals'];
export type Batch = components['schemas']['Batch'];
export type BatchEntry = components['schemas']['BatchEntry'];
export type BatchResponse = components['schemas']['BatchResponse'];
export type Boost = components['schemas']['Boost'];
export type Capabilities = components['schemas']['Capabilities'];
export type Cause = components['schemas']['Cause'];
export type Census = components['schemas']['Census'];
export type Comparison = components['schemas']['Comparison'];
export type Contributions = components['schemas']['Contributions'];
export type Coverage = components['schemas']['Coverage'];
export type DataReport = components['schemas']['DataReport'];
export type DayOfEvents = components['schemas']['DayOfEvents'];
export type DayReport = components['schemas']['DayReport'];
export type DeletedString = components['schemas']['Deleted_String'];
export type DeletedI64 = components['schemas']['Deleted_i64'];
export type Erased = components['schemas']['Erased'];
export type ErrorCode = components['schemas']['ErrorCode'];
export type Evaluate = components['schemas']['Evaluate'];
export type Event = components['schemas']['Event'];
export type Experiment = components['schemas']['Experiment'];
export type ExperimentDefinition = components['schemas']['ExperimentDefinition'];
export type ExperimentList = components['schemas']['ExperimentList'];
export type ExperimentStatus = components['schemas']['ExperimentStatus'];
export type Explanation = components['schemas']['Explanation'];
export type Facets = components['schemas']['Facets'];
export type Figures = components['schemas']['Figures'];
export type Generation = components['schemas']['Generation'];
export type GenerationList = components['schemas']['GenerationList'];
export type GenerationRate = components['schemas']['GenerationRate'];
export type Health = components['schemas']['Health'];
export type HistoryItem = components['schemas']['HistoryItem'];
export type ImportKind = components['schemas']['ImportKind'];
export type ImportOutcome = components['schemas']['ImportOutcome'];
export type ImportRecord = components['schemas']['ImportRecord'];
export type Intervals = components['schemas']['Intervals'];
export type Item = components['schemas']['Item'];
export type ItemList = components['schemas']['ItemList'];
export type ItemVector = components['schemas']['ItemVector'];
export type Job = components['schemas']['Job'];
export type JobKind = components['schemas']['JobKind'];
export type JobList = components['schemas']['JobList'];
export type LiveCounts = components['schemas']['LiveCounts'];
export type LoggedIn = components['schemas']['LoggedIn'];
export type Login = components['schemas']['Login'];
export type Member = components['schemas']['Member'];
export type Memory = components['schemas']['Memory'];
export type MemoryHistory = components['schemas']['MemoryHistory'];
export type MemorySample = components['schemas']['MemorySample'];
export type Merge = components['schemas']['Merge'];
export type Merged = components['schemas']['Merged'];
export type Metric = components['schemas']['Metric'];
export type Name = components['schemas']['Name'];
export type NewEvent = components['schemas']['NewEvent'];
export type Outcome = components['schemas']['Outcome'];
export type PictureReport = components['schemas']['PictureReport'];
export type Placement = components['schemas']['Placement'];
export type PlacementDefinition = components['schemas']['PlacementDefinition'];
export type PlacementEdit = components['schemas']['PlacementEdit'];
export type PlacementList = components['schemas']['PlacementList'];
export type PlacementVersion = components['schemas']['PlacementVersion'];
export type Preview = components['schemas']['Preview'];
export type Problem = components['schemas']['Problem'];
export type PublicAdded = components['schemas']['PublicAdded'];
export type PublicEvent = components['schemas']['PublicEvent'];
export type PublicEvents = components['schemas']['PublicEvents'];
export type PublicRequest = components['schemas']['PublicRequest'];
export type PublicResponse = components['schemas']['PublicResponse'];
export type RankerKind = components['schemas']['RankerKind'];
export type Rate = components['schemas']['Rate'];
export type RecommendRequest = components['schemas']['RecommendRequest'];
export type RecommendResponse = components['schemas']['RecommendResponse'];
export type Recommended = components['schemas']['Recommended'];
export type Reindex = components['schemas']['Reindex'];
export type RejectedRow = components['schemas']['RejectedRow'];
export type Report = components['schemas']['Report'];
export type Restore = components['schemas']['Restore'];
export type Rotated = components['schemas']['Rotated'];
export type Rotation = components['schemas']['Rotation'];
export type Rule = components['schemas']['Rule'];
export type Sales = components['schemas']['Sales'];
export type SavedPlacement = components['schemas']['SavedPlacement'];
export type Scalar = components['schemas']['Scalar'];
export type SearchResult = components['schemas']['SearchResult'];
export type ServerStatus = components['schemas']['ServerStatus'];
export type Source = components['schemas']['Source'];
export type SpaceSummary = components['schemas']['SpaceSummary'];
export type Stage = components['schemas']['Stage'];
export type Status = components['schemas']['Status'];
export type Stop = components['schemas']['Stop'];
export type Strategy = components['schemas']['Strategy'];
export type Summary = components['schemas']['Summary'];
export type Time = components['schemas']['Time'];
export type TokenRequest = components['schemas']['TokenRequest'];
export type TotalsSample = components['schemas']['TotalsSample'];
export type Train = components['schemas']['Train'];
export type Training = components['schemas']['Training'];
export type TrainingPass = components['schemas']['TrainingPass'];
export type Tuning = components['schemas']['Tuning'];
export type UnencodedItem = components['schemas']['UnencodedItem'];
export type UnknownShare = components['schemas']['UnknownShare'];
export type UserEvents = components['schemas']['UserEvents'];
export type UserList = components['schemas']['UserList'];
export type UserToken = components['schemas']['UserToken'];
export type ValueCount = components['schemas']['ValueCount'];
export type VectorsWritten = components['schemas']['VectorsWritten'];
export type VersionList = components['schemas']['VersionList'];
export type Written = components['schemas']['Written'];
export type $defs = Record<string, never>;
export type operations = Record<string, never>;
