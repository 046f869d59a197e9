//! ONNX Runtime's real CUDA provider, over the card of tests/null-cuda.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{Shop, fixture};

static VARIABLES: LazyLock<String> = LazyLock::new(|| {
    let build = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/null-cuda/build");
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("null-cuda");
    let built = Command::new(build).arg(folder).stderr(Stdio::inherit()).output().unwrap();
    assert!(built.status.success(), "the null card was not built");
    String::from_utf8(built.stdout).unwrap()
});

impl Shop {
    /// With a card whose results are noise, `--device auto`, and a budget that has room for CUDA.
    pub fn with_null_card(self) -> Self {
        let variables = VARIABLES.lines().map(|line| line.split_once('=').unwrap());
        let report = self.path("card.jsonl");
        (variables.fold(self, |shop, (name, value)| shop.with(name, value)))
            .with("NULL_CUDA_REPORT", report.to_str().unwrap())
            .with("NEXTUP_DEVICE", "auto")
            .with("NEXTUP_MEMORY_BUDGET", "4GiB")
    }

    /// A process's first so many bytes of results are ones, which is right for a flat model.
    pub fn with_ones(self, bytes: u64) -> Self {
        self.with("NULL_CUDA_ONES_BYTES", &bytes.to_string())
    }

    /// The largest value of a total, over all processes that have had results from the card.
    #[track_caller]
    pub fn card_total(&self, name: &str) -> u64 {
        let lines = fs::read_to_string(self.path("card.jsonl")).unwrap();
        let total = |line| serde_json::from_str::<Value>(line).unwrap()[name].as_u64().unwrap();
        lines.lines().map(total).max().unwrap()
    }

    /// The folder `flat`: a BERT whose last layer makes `width` ones of any text.
    pub fn write_flat_encoder(&self, width: usize) {
        self.copy_folder(&fixture("tiny-bert"), "flat");
        let module = |class, path| json!({"type": format!("sentence_transformers.models.{class}"), "path": path});
        let modules = json!([module("Pooling", "1_Pooling"), module("Dense", "2_Dense")]);
        self.write("flat/modules.json", modules.to_string());
        fs::create_dir_all(self.path("flat/2_Dense")).unwrap();
        let config = json!({"out_features": width, "activation_function": "torch.nn.Identity"});
        self.write("flat/2_Dense/config.json", config.to_string());

        let numbers = [vec![0f32; width * 16], vec![1.0; width]].concat();
        let tensor =
            |shape, from, to| json!({"dtype": "F32", "shape": shape, "data_offsets": [from, to]});
        let header = json!({
            "linear.weight": tensor(vec![width, 16], 0, width * 64),
            "linear.bias": tensor(vec![width], width * 64, width * 68),
        });
        let (header, numbers) = (header.to_string(), bytemuck::cast_slice(&numbers));
        let file = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), numbers].concat();
        self.write("flat/2_Dense/model.safetensors", file);
    }

    /// Adds to the bundle `table`, of width 4, a user tower and a ranker that give only ones.
    pub fn add_flat_towers(&self) {
        self.copy_folder(&fixture("flat-towers"), "table");
        let towers = "[user]\nkind = 'onnx'\ngraph = 'user.onnx'\n\
            inputs.vectors.source = 'history-vectors'\nhistory = {length = 2, fixed = true}\n\
            [ranker]\ngraph = 'ranker.onnx'\ninputs.vectors.source = 'item-vector'\n[score]";
        self.edit("table/bundle.toml", "[score]", towers);
    }
}
