//! The parts that exported bundles have, and the mistakes in a bundle that are refused.

#![cfg(test)]

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nextup_model::*;
use tempfile::TempDir;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../tests/fixtures/bundles/{name}/bundle"))
}

/// Its user tower has a state, which its reranker reads.
fn copy_of_mixture() -> TempDir {
    let folder = TempDir::new().unwrap();
    let bundle = Bundle::open(&fixture("spotlight-mixture")).unwrap();
    bundle.copy_to(folder.path(), Copying::Bytes).unwrap();
    fs::copy(bundle.folder().join("bundle.toml"), folder.path().join("bundle.toml")).unwrap();
    folder
}

struct NoNames;

impl NamePositions for NoNames {
    fn find(&self, _: NameKey) -> Option<u64> {
        None
    }
}

fn load(folder: &Path) -> Result<()> {
    let (device, overrides, progress) = (Device::Cpu, Default::default(), Arc::new(|_, _| ()));
    let wanted = FetchOptions { device, precision: None, overrides, scratch: folder, progress };
    let (bundle, _) = Bundle::fetch(&ModelSource::Folder(folder.into()), wanted)?;
    let shape = BundleTables::open(&bundle, Arc::new(NoNames))?.item_shape();
    let limits = Limits { host_bytes: 1 << 28, threads: 1, gpu: None };
    bundle.load(shape.map(|(_, dim)| dim), &limits).map(drop)
}

#[test]
fn each_family_has_its_parts() {
    use Workload::*;
    // The item encoder has a table, and computes vectors. There is a reranker.
    for (name, parts, workload, index_query) in [
        ("implicit-als", [true, false, false], Lookup, &[2.0][..]),
        ("spotlight-factorization", [true, false, false], Lookup, &[2.0, 1.0]),
        ("spotlight-mixture", [true, false, true], Scoring, &[2.0, 1.0]),
        ("recformer", [true, true, false], Scoring, &[2.0]),
        ("once", [false, true, false], Scoring, &[2.0]),
    ] {
        let bundle = Bundle::open(&fixture(name)).unwrap();
        let (items, space) = (bundle.item_encoder(), bundle.vector_space());
        let found =
            [items.table().is_some(), items.computes_vectors(), bundle.reranker().is_some()];
        assert_eq!((found, bundle.workload()), (parts, workload), "{name}");
        assert!(bundle.user_encoder().is_some() && !space.may_be_whitened, "{name}");
        assert_eq!(space.index_query(&[2.0]), index_query, "{name}");
        assert_eq!(
            (space.index_dim(1), space.model_dim(index_query.len())),
            (index_query.len(), 1)
        );
    }
}

#[test]
fn a_reranker_alone_has_an_index_of_one_column_and_no_vectors() {
    let bundle = Bundle::open(&fixture("recstudio-dcn")).unwrap();
    let space = bundle.vector_space();
    assert_eq!((space.index_dim(0), space.model_dim(1), space.expected_vectors(5)), (1, 0, 0));
    assert!(bundle.user_encoder().is_some() && bundle.reranker().is_some());
}

#[test]
fn a_manifest_that_does_not_fit_its_graphs_is_refused_by_name() {
    let folder = copy_of_mixture();
    let path = folder.path().join("bundle.toml");
    let manifest = fs::read_to_string(&path).unwrap();
    load(folder.path()).unwrap();
    let edits: [(&str, &str, &[&str]); 6] = [
        ("[user.inputs.mask]\nsource = \"history-mask\"", "", &["user.onnx", "input mask"]),
        ("[ranker.inputs.bias]", "[ranker.inputs.offset]", &["ranker.onnx", "bias"]),
        ("\"user-state\"", "'user-vector'", &["ranker.onnx", "state", "widths"]),
        ("\"item-bias\"", "'history-mask'", &["[ranker.inputs] bias", "no place"]),
        ("state = \"user_state\"", "state = 'mood'", &["no output mood"]),
        ("\"user.onnx\"", "'../bundle/user.onnx'", &["../bundle/user.onnx", "outside"]),
    ];
    for (old, new, words) in edits {
        fs::write(&path, manifest.replacen(old, new, 1)).unwrap();
        let error = load(folder.path()).unwrap_err().to_string();
        assert!(words.iter().all(|word| error.contains(word)), "{words:?} not in {error}");
    }
}

#[test]
fn a_link_that_leaves_the_folder_is_refused() {
    let folder = copy_of_mixture();
    let graph = folder.path().join("user.onnx");
    fs::remove_file(&graph).unwrap();
    std::os::unix::fs::symlink(fixture("spotlight-mixture").join("user.onnx"), graph).unwrap();
    let error = load(folder.path()).unwrap_err().to_string();
    assert!(error.contains("user.onnx links outside"), "{error}");
}
