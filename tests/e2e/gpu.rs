//! The CUDA path, through the real provider on a card that computes nothing.

use std::fs;

use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection};

use crate::bundles::{assert_scores, expected};
use crate::support::*;

const ALWAYS: u64 = 1 << 60;
const FLAT: [&str; 4] = ["--model", "flat", "--whitening", "off"];

/// Texts of many lengths, all different, with a flat encoder of that width beside them.
fn shop_of_texts(items: usize, width: usize) -> Shop {
    let shop = Shop::new().with_null_card();
    let title = |id: usize| format!("{} {id}", "red ".repeat(id % 29));
    shop.import((0..items).map(|id| json!({"id": id, "title": title(id)})));
    shop.write_flat_encoder(width);
    shop
}

fn generation(shop: &Shop, job: &Value) -> Value {
    let path = shop.path(&format!("nextup-data/generations/{}/generation.json", job["id"]));
    serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap()["summary"].take()
}

#[track_caller]
fn assert_built(shop: &Shop, job: &Value, device: &str, precision: &str) {
    let summary = generation(shop, job);
    assert_eq!((&summary["device"], &summary["precision"]), (&json!(device), &json!(precision)));
    assert_eq!(job["device"], device);
}

fn cached_vectors(shop: &Shop) -> i64 {
    let url = format!("sqlite:{}", shop.path("nextup-data/encoded.db").display());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let mut cache = SqliteConnection::connect(&url).await.unwrap();
        sqlx::query_scalar("SELECT COUNT(*) FROM vectors").fetch_one(&mut cache).await.unwrap()
    })
}

#[track_caller]
fn assert_says(texts: &Value, words: &str) {
    assert!(texts.to_string().contains(words), "{words} not in {texts}");
}

#[track_caller]
fn budget_in(warning: &Value) -> &str {
    let (_, rest) = warning.as_str().unwrap().split_once("--memory-budget ").unwrap();
    rest.split(' ').next().unwrap()
}

#[test]
fn noise_is_noticed_and_the_default_model_serves_from_the_cpu() {
    let shop = Shop::new().with_null_card();
    let items =
        "sku,name\n1,Trail running shoes\n2,Cast iron pan\n3,Marathon sneakers\n4,Steel wok\n";
    shop.write("items.csv", items);
    let server = shop.serve(&["--items", "items.csv", "--gpu-memory-budget", "1GiB"]).ready();
    for (seen, best) in [("1", "3"), ("2", "4")] {
        assert_eq!(server.recommended(json!({"history": [seen], "limit": 1})), [best]);
    }
    let job = server.job_ends(1, "succeeded");
    assert_built(&shop, &job, "cpu", "int8");
    for said in [&job["gpu_fault"], &job["warnings"], &server.status()["problems"]] {
        assert_says(
            said,
            "Null GPU (compute capability 9.0, driver for CUDA 13.0) computes wrongly",
        );
    }
    assert_eq!(shop.card_total("tf32_handles"), 0);
}

#[test]
fn a_card_that_is_wrong_old_full_or_failing_fails_cuda_and_gives_way_under_auto() {
    for (variable, value, cause) in [
        ("NULL_CUDA_ONES_BYTES", "0", "computes wrongly"),
        ("NULL_CUDA_SM", "61", "6.1, driver for CUDA 13.0) is not supported"),
        ("NULL_CUDA_FREE_MIB", "100", "the model needs at least"),
        ("NULL_CUDA_CONTEXT_MIB", "100000", "the GPU is full"),
        ("NULL_CUDA_LOST_AFTER_BYTES", "100000", "an illegal memory access"),
        ("NULL_CUDA_CRASH", "1", "keeps crashing"),
    ] {
        let shop = shop_of_texts(3, 64).with_ones(ALWAYS).with(variable, value);
        shop.refuses(&[&["reindex", "--device", "cuda"], &FLAT[..]].concat(), &[cause]);
        let job = shop.reindex(&FLAT);
        assert_built(&shop, &job, "cpu", "int8");
        assert_says(&job["gpu_fault"], cause);
    }
}

#[test]
fn a_card_that_goes_wrong_in_the_last_chunk_leaves_nothing_behind() {
    let sound = shop_of_texts(1400, 4096).with_ones(ALWAYS);
    let job = sound.reindex(&FLAT);
    assert_built(&sound, &job, "cuda:0", "fp16");
    let chunk = job["sizes"]["largest_chunk"].count();
    assert!((700..1400).contains(&chunk), "the items should fill two chunks");

    let last_chunk_bytes = (1400 - chunk) * 4096 * 4;
    let shop = shop_of_texts(1400, 4096).with_ones(sound.card_total("to_host") - last_chunk_bytes);
    let at_fp16 = [&FLAT[..], &["--precision", "fp16"]].concat();
    shop.refuses(&[&["reindex", "--device", "cuda"], &at_fp16[..]].concat(), &["computes wrongly"]);
    assert_eq!(cached_vectors(&shop), 0);

    let job = shop.reindex(&at_fp16);
    assert_built(&shop, &job, "cpu", "fp16");
    assert_eq!((&job["items_encoded"], &job["items_reused"]), (&json!(1400), &json!(0)));
}

#[test]
fn a_job_keeps_to_both_budgets_and_reports_what_the_card_holds() {
    for mig in ["0", "1"] {
        let shop = (shop_of_texts(3000, 384).with_ones(ALWAYS))
            .with("NULL_CUDA_CONTEXT_MIB", "500")
            .with("NULL_CUDA_MIG", mig);
        let job = shop.reindex(&[&FLAT[..], &["--gpu-memory-budget", "600MiB"]].concat());
        assert_built(&shop, &job, "cuda:0", "fp16");
        let (reported, held) = (job["peak_gpu_bytes"].count(), shop.card_total("peak"));
        assert!((510 * MIB..=536 * MIB).contains(&held), "the margin is not kept: {held}");
        assert!(reported.abs_diff(held) < MIB, "{reported} is not {held}");
        assert!(job["peak_memory_bytes"].count() < job["sizes"]["job_share_bytes"].count());

        let encoder = &job["sizes"]["encoder"];
        assert!(encoder["padded_tokens"].count() * 100 <= encoder["tokens"].count() * 115);
        assert_eq!(encoder["checked_inputs"], 3);
        // The first run of a full batch counts too.
        assert!(shop.card_total("to_host") < 2 * 3000 * 384 * 4);
    }
}

#[test]
fn the_precision_follows_the_device_unless_it_was_set() {
    let shop = shop_of_texts(3, 64).with_ones(ALWAYS);
    let steps: [(&[&str], _, _); 7] = [
        (&["--model", "flat", "--device", "cpu"], "cpu", "int8"),
        (&[], "cuda:0", "fp16"),
        (&["--device", "cpu"], "cpu", "int8"),
        (&["--device", "cpu", "--precision", "fp32"], "cpu", "fp32"),
        (&[], "cuda:0", "fp32"),
        (&["--precision", "int8"], "cpu", "int8"),
        (&["--precision", "auto"], "cuda:0", "fp16"),
    ];
    for (arguments, device, precision) in steps {
        assert_built(&shop, &shop.reindex(arguments), device, precision);
    }

    // A change of device must not bring in a model that nobody has asked for.
    shop.write_flat_encoder(32);
    let job = shop.reindex(&["--device", "cpu"]);
    assert_built(&shop, &job, "cpu", "fp16");
    assert_says(&job["warnings"], "flat has changed");
}

#[test]
fn a_budget_with_no_room_for_cuda_installs_nothing_and_names_one_that_has() {
    let shop = shop_of_texts(3, 64).with_ones(ALWAYS);
    let job = shop.reindex(&[&FLAT[..], &["--memory-budget", "512MiB"]].concat());
    assert_built(&shop, &job, "cpu", "int8");
    assert!(job.has_null("gpu_fault"));
    let budget = budget_in(&job["warnings"][0]);
    assert_built(&shop, &shop.reindex(&["--memory-budget", budget]), "cuda:0", "fp16");

    // With no library named, and a card that is too small a gain or too old, the CPU's wheel runs.
    let shop = shop.without("ORT_DYLIB_PATH");
    let small = shop.json(&["doctor", "--memory-budget", "512MiB"]);
    let old = shop.with("NULL_CUDA_SM", "61").json(&["doctor"]);
    assert_says(&old["warnings"], "has code for compute capabilities 7.5");
    for found in [small, old] {
        assert_eq!(found["device"], "cpu");
        assert_says(&found["runtime"], "/onnxruntime-1.");
    }
}

#[test]
fn doctor_checks_it_all_and_says_what_it_found_even_of_a_wrong_card() {
    let shop = shop_of_texts(1, 384).with_ones(ALWAYS);
    let found = shop.json(&["doctor", "--device", "cuda", "--model", "flat"]);
    assert_eq!(found["computed_on_cpu"], json!([]));
    assert!(found["encoder"]["checked_inputs"].count() > 0);
    assert!(found["overflow"]["split_batches"].count() > 0);

    // A built graph, and a shipped one that gets its pooling added.
    let shop = shop.with_ones(0);
    for (model, operator) in [
        ("hf:sentence-transformers/all-MiniLM-L6-v2", "Attention"),
        ("hf:Xenova/all-MiniLM-L6-v2", "Flatten"),
    ] {
        let output = shop.run(&["doctor", "--device", "cuda", "--json", "--model", model]);
        let found: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_says(&found["gpu_fault"], "computes wrongly");
        assert_says(&found["operators"]["CUDAExecutionProvider"], operator);
        assert_eq!(found["computed_on_cpu"], json!([]));
    }
}

#[test]
fn every_kind_of_trained_graph_keeps_its_scores_beside_a_wrong_card() {
    for (name, key) in
        [("once", "scores_float32"), ("recstudio-sasrec", "scores"), ("recstudio-dcn", "scores")]
    {
        let shop = Shop::of_bundle(name).with_null_card();
        assert_says(&shop.reindex(&["--model", "bundle"])["gpu_fault"], "computes wrongly");
        // A job that has no fault to report leaves the problem to the server's own check.
        shop.reindex(&["--device", "cpu"]);
        let server = shop.serve(&[]).ready();
        expected(name).iter().for_each(|case| assert_scores(&server, case, key));
        assert_says(&server.status()["problems"], "computes wrongly");
    }
}

fn shop_of_flat_towers() -> Shop {
    let shop = Shop::of_numbers(100, 4).with_null_card();
    shop.add_flat_towers();
    shop.reindex(&["--model", "table", "--device", "cpu"]);
    shop
}

#[track_caller]
fn assert_scores_ones(server: &Server) {
    let page = server.recommend(json!({"history": ["1"], "strategy": "model", "limit": 99}));
    let scores = page["items"].as_array().unwrap().iter().map(|item| &item["score"]);
    assert_eq!(Vec::from_iter(scores), [&json!(1.0); 99]);
}

#[test]
fn a_server_pays_for_one_context_and_leaves_a_card_that_goes_wrong() {
    let shop = shop_of_flat_towers().with_ones(ALWAYS).with("NULL_CUDA_CONTEXT_MIB", "500");
    // The server has half of it, which holds one context.
    let server = shop.serve(&["--gpu-memory-budget", "1400MiB"]).ready();
    assert_scores_ones(&server);
    assert_eq!(server.status()["problems"], json!([]));
    let metrics = server.call("GET", "/metrics", Value::Null).text;
    let held = metrics
        .lines()
        .find_map(|line| line.strip_prefix("nextup_gpu_memory_used_bytes{process=\"server\"} "));
    assert!((500 * MIB..700 * MIB).contains(&held.unwrap().parse().unwrap()));
    drop(server);

    let right_bytes = shop.card_total("to_host").to_string();
    let mut shop = shop;
    for (variable, cause) in [
        ("NULL_CUDA_LOST_AFTER_BYTES", "an illegal memory access"),
        ("NULL_CUDA_ONES_BYTES", "computes wrongly"),
    ] {
        shop = shop.with(variable, &right_bytes);
        let server = shop.serve(&["--gpu-memory-budget", "1400MiB", "--device", "cuda"]).ready();
        assert_eq!(server.status()["problems"], json!([]));
        eventually("the fault", || {
            server.recommend(json!({"history": ["1"], "strategy": "model"}));
            server.status()["problems"].to_string().contains(cause).then_some(())
        });
        assert_scores_ones(&server);
        drop(server);
        shop = shop.without(variable);
    }
}

#[test]
fn a_model_that_turns_out_too_large_beside_cuda_runs_on_the_cpu() {
    let shop = Shop::of_numbers(100, 4).with_null_card().with_ones(ALWAYS);
    shop.add_flat_towers();
    // Its files do not show how much memory a run takes.
    shop.edit("table/bundle.toml", "graph = 'user.onnx'", "graph = 'wide-user.onnx'");
    let small = ["--model", "table", "--memory-budget", "2GiB"];
    let warning = shop.json(&[&["doctor"], &small[..]].concat())["warnings"][0].take();
    let budget = ["--memory-budget", budget_in(&warning)];

    assert_says(
        &shop.json(&[&["doctor", "--model", "table"], &budget[..]].concat())["warnings"],
        "with CUDA",
    );
    // The server has tried another model, and so meets this one unwarned.
    shop.write_table("plain", "cosine", [("1".to_owned(), vec![1.0; 4])]);
    let server = shop.serve(&[&budget[..], &["--model", "plain"]].concat()).ready();
    let job = server.reindex(json!({"model": shop.path("table")}));
    assert_says(&job["gpu_fault"], "with CUDA");
    eventually("the swap", || (server.status()["generation"] == job["id"]).then_some(()));
    assert_scores_ones(&server);
}

#[test]
fn a_card_that_crashes_its_process_fails_neither_an_evaluation_nor_the_server() {
    let shop = shop_of_flat_towers().with("NULL_CUDA_CRASH", "1");
    shop.import_events(
        (0..9).map(|n| json!({"user": n / 3, "item": n, "time": 1_000_000_000 + n})),
    );
    shop.json(&["evaluate"]);
    shop.refuses(&["serve", "--device", "cuda"], &["the process that tried the model ended"]);
    let server = shop.serve(&[]).ready();
    assert_scores_ones(&server);
    assert_says(&server.status()["problems"], "the GPU is not used");
}
