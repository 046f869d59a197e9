//! Settings, and what the commands say when they cannot go on.

use std::net::TcpListener;

use crate::support::*;

#[test]
fn a_start_that_cannot_work_says_why_and_stores_nothing() {
    keep_embedded();
    let shop = Shop::new();
    let occupied = TcpListener::bind("127.0.0.1:0").unwrap();
    let busy = occupied.local_addr().unwrap().to_string();
    shop.write("items.csv", "id,title\n1,red\n");
    std::fs::create_dir(shop.path("hollow")).unwrap();
    for (arguments, words) in [
        (&["--items", "absent.csv"][..], &["absent.csv", "No such file"][..]),
        (&["--model", "absent"], &["absent", "does not exist"]),
        (&["--model", "hollow"], &["hollow"]),
        (&TINY_ENCODER[..2], &["--pooling"]),
        (&["--listen", &busy], &[&busy, "--listen"]),
        (&["--listen", "0.0.0.0:0"], &["NEXTUP_API_KEY", "--allow-anonymous"]),
        (&["--device", "cuda:99"], &["CUDA is not available", "--device cpu"]),
        (&["--memory-budget", "20MiB"], &["the smallest that works"]),
        (&["--reindex-every", "often"], &["--reindex-every"]),
    ] {
        shop.refuses(&[&["serve", "--items", "items.csv"], arguments].concat(), words);
        assert!(!shop.path("nextup-data").exists(), "{arguments:?}");
    }
    for command in [&["reindex"][..], &["recommend", "1"], &["export", "items"], &["activate", "1"]]
    {
        shop.refuses(command, &["no catalogue", "--data-dir"]);
    }
    assert!(!shop.path("nextup-data").exists());
}

#[test]
fn a_job_that_cannot_work_says_why_and_leaves_the_generation() {
    let shop = Shop::of_colors();
    shop.write_table("other", "cosine", [("stranger".into(), vec![1.0])]);
    shop.write_table("twice", "cosine", [("red".into(), vec![1.0]), ("red".into(), vec![2.0])]);
    shop.refuses(&["reindex", "--model", "absent"], &["does not exist"]);
    shop.refuses(&["reindex", "--model", "other"], &["stranger", "red"]);
    shop.refuses(&["reindex", "--model", "twice"], &["red", "twice"]);
    shop.refuses(&["reindex", "--text-fields", "titel"], &["titel", "title"]);
    shop.refuses(&["reindex", "--device", "cuda:99"], &["CUDA is not available"]);
    shop.refuses(&["reindex", "--label", "12"], &["label"]);
    assert_eq!(shop.generation_folders(), ["1"]);
    assert_eq!(shop.json(&["recommend", "red"])["generation"], 1);
}

#[test]
fn a_second_server_and_a_demo_keep_off_a_data_dir_in_use() {
    keep_embedded();
    let shop = Shop::of_colors();
    let _server = shop.serve(&[]);
    shop.refuses(&["serve"], &["another server"]);
    shop.refuses(&["demo", "--data-dir", "nextup-data"], &["another catalogue"]);
    assert_eq!(shop.export().len(), 3);
}

#[test]
fn a_flag_wins_over_the_environment_and_that_over_the_file() {
    let shop = Shop::of_colors();
    let budget = |shop: &Shop, flags: &[&str]| {
        shop.json(&[&["plan", "--config", "nextup.toml"], flags].concat())["memory"]["budget_bytes"]
            .count()
            / MIB
    };
    shop.write(
        "nextup.toml",
        "memory-budget = '300MiB'\nno_worker = true\ntext_fields = ['title', 'price']",
    );
    assert_eq!(budget(&shop, &[]), 300);
    assert!(shop.serve(&["--config", "nextup.toml"]).status()["memory"].has_null("worker_bytes"));
    let shop = shop.with("NEXTUP_MEMORY_BUDGET", "400MiB");
    assert_eq!((budget(&shop, &[]), budget(&shop, &["--memory-budget", "500MiB"])), (400, 500));

    shop.write("nextup.toml", "max_tokens = 'many'");
    shop.refuses(&["plan", "--config", "nextup.toml"], &["nextup.toml", "many"]);
}
