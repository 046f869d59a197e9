//! What a graph's file says about itself. Its weights are not read.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use prost::Message;
use prost::bytes::Bytes;

use super::proto::{DataType, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto};
use crate::mapping::map;
use crate::{Error, Precision, Result};

/// They read part of their first input, and ONNX Runtime makes no copy of it.
const LOOKUPS: [&str; 2] = ["Gather", "Slice"];

#[derive(Debug)]
pub struct GraphFile {
    pub file_bytes: u64,
    /// The files that hold its external data, relative to its own folder.
    pub external_files: BTreeSet<String>,
    /// The external data, as far as the graph gives its lengths.
    pub external_bytes: u64,
    /// The part of that which is only looked up in, such as token embeddings. On a CPU, ONNX
    /// Runtime leaves it in its mapped file.
    pub table_bytes: u64,
    /// The lowest among its matrices.
    pub precision: Precision,
    /// Whether it quantises a whole batch by one scale, so that its inputs change one another.
    pub mixes_inputs: bool,
    pub opset: i64,
    pub outputs: Vec<GraphOutput>,
}

#[derive(Debug)]
pub struct GraphOutput {
    pub name: String,
    pub element: i32,
}

impl GraphFile {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = Bytes::from_owner(map(path)?);
        let invalid = |cause: &dyn std::fmt::Display| {
            Error::invalid(path, format!("not an ONNX graph; export or download it again. {cause}"))
        };
        let model = ModelProto::decode(bytes.clone()).map_err(|error| invalid(&error))?;
        let graph = model.graph.as_ref().ok_or_else(|| invalid(&"It is empty"))?;
        let mut parts = Parts::default();
        parts.add_graph(graph);
        model.functions.iter().for_each(|function| parts.add_nodes(&function.node));

        let standard = model.opset_import.iter().find(|set| matches!(&*set.domain, "" | "ai.onnx"));
        Ok(Self {
            file_bytes: bytes.len() as u64,
            external_files: (parts.tensors.iter())
                .filter_map(|tensor| tensor.external_field("location").map(String::from))
                .collect(),
            external_bytes: external_bytes(parts.tensors.iter().copied()),
            table_bytes: external_bytes(parts.tables()),
            precision: parts.precision(),
            mixes_inputs: parts
                .nodes
                .iter()
                .any(|node| node.op_type.starts_with("DynamicQuantize")),
            opset: standard.map_or(0, |set| set.version),
            outputs: graph.output.iter().map(GraphOutput::from).collect(),
        })
    }
}

impl From<&ValueInfoProto> for GraphOutput {
    fn from(value: &ValueInfoProto) -> Self {
        let tensor = value.r#type.as_ref().and_then(|of| of.tensor_type.as_ref());
        Self { name: value.name.clone(), element: tensor.map_or(0, |tensor| tensor.elem_type) }
    }
}

fn external_bytes<'a>(tensors: impl Iterator<Item = &'a TensorProto>) -> u64 {
    let lengths = tensors.filter_map(|tensor| tensor.external_field("length")?.parse().ok());
    lengths.fold(0, u64::saturating_add)
}

/// The nodes and tensors of a graph, and of all graphs within it.
#[derive(Default)]
struct Parts<'a> {
    nodes: Vec<&'a NodeProto>,
    tensors: Vec<&'a TensorProto>,
}

impl<'a> Parts<'a> {
    fn add_graph(&mut self, graph: &'a GraphProto) {
        self.tensors.extend(&graph.initializer);
        let sparse = graph.sparse_initializer.iter();
        self.tensors.extend(sparse.flat_map(|sparse| sparse.values.iter().chain(&sparse.indices)));
        self.add_nodes(&graph.node);
    }

    fn add_nodes(&mut self, nodes: &'a [NodeProto]) {
        self.nodes.extend(nodes);
        for attribute in nodes.iter().flat_map(|node| &node.attribute) {
            self.tensors.extend(attribute.t.iter().chain(&attribute.tensors));
            attribute.g.iter().chain(&attribute.graphs).for_each(|graph| self.add_graph(graph));
        }
    }

    fn tables(&self) -> impl Iterator<Item = &'a TensorProto> {
        let computed_with = HashSet::<&String>::from_iter(self.nodes.iter().flat_map(|node| {
            node.input.iter().skip(usize::from(LOOKUPS.contains(&&*node.op_type)))
        }));
        let is_table = move |tensor: &&TensorProto| {
            !tensor.name.is_empty() && !computed_with.contains(&tensor.name)
        };
        self.tensors.iter().copied().filter(is_table)
    }

    fn precision(&self) -> Precision {
        let matrices = || self.tensors.iter().filter(|tensor| tensor.dims.len() > 1);
        let has = |element: DataType| matrices().any(|tensor| tensor.data_type == element as i32);
        match (has(DataType::Int8) || has(DataType::Uint8), has(DataType::Float16)) {
            (true, _) => Precision::Int8,
            (_, true) => Precision::Fp16,
            _ => Precision::Fp32,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::proto::AttributeProto;
    use super::super::{Builder, attribute};
    use super::*;

    fn read(bytes: &[u8]) -> Result<GraphFile> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        GraphFile::read(file.path())
    }

    fn matrix(name: &str, element: DataType, file: &str, bytes: u64) -> TensorProto {
        let (name, data_type) = (name.into(), element.into());
        TensorProto { name, data_type, dims: vec![2, 2], ..TensorProto::default() }
            .external(file, 0, bytes)
    }

    #[test]
    fn external_data_is_found_under_any_name_and_in_nested_graphs() {
        let graph = Builder::new();
        let table = graph.initializer(matrix("table", DataType::Float, "parts/a", 100));
        let layer = graph.initializer(matrix("layer", DataType::Float16, "b.bin", 20));
        let rows = graph.op("Gather", &[&table, "ids"], &[]);
        let branch = GraphProto {
            initializer: vec![matrix("w", DataType::Float, "c", 3)],
            ..GraphProto::default()
        };
        graph.op("If", &["w"], &[AttributeProto { g: Some(branch), ..attribute::int("then", 0) }]);
        graph.op("MatMul", &[&rows, &layer], &[]);

        let found = read(&graph.into_model()).unwrap();
        assert_eq!(Vec::from_iter(&found.external_files), ["b.bin", "c", "parts/a"]);
        assert_eq!((found.external_bytes, found.table_bytes), (123, 100));
        assert_eq!((found.precision, found.mixes_inputs), (Precision::Fp16, false));
    }

    #[test]
    fn a_suffix_adds_to_the_graph_before_it() {
        let (graph, more) = (Builder::new(), Builder::new());
        graph.output(&graph.op("Relu", &["x"], &[]), "first", &["n"]);
        more.output(&more.op("DynamicQuantizeLinear", &["first"], &[]), "second", &["n"]);

        let found = read(&[graph.into_model(), more.into_suffix()].concat()).unwrap();
        assert_eq!(Vec::from_iter(found.outputs.iter().map(|of| &of.name)), ["first", "second"]);
        assert_eq!((found.opset, found.mixes_inputs), (18, true));
    }

    #[test]
    fn what_is_no_graph_is_refused() {
        for bytes in [&b""[..], b"version https://git-lfs.github.com/spec/v1", &[0x3a, 0x7f, 1]] {
            assert!(read(bytes).unwrap_err().to_string().contains("not an ONNX graph"));
        }
    }
}
