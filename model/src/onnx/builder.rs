//! Writes a graph node by node. Values are their names.

use std::cell::RefCell;

use prost::Message;

use super::proto::*;

/// ONNX Runtime's own operators, such as fused attention.
const CONTRIB_DOMAIN: &str = "com.microsoft";
const IR_VERSION: i64 = 8;
const OPSET: i64 = 18;

/// Its methods take `&self`, so that calls can nest as the formulas do.
pub struct Builder {
    graph: RefCell<GraphProto>,
    opset: i64,
}

impl Builder {
    pub fn new() -> Self {
        Self::extending(OPSET)
    }

    /// For nodes that are to join a graph of that operator set.
    pub fn extending(opset: i64) -> Self {
        Self { graph: RefCell::default(), opset }
    }

    /// An axis is a name, or a length in digits.
    pub fn input(&self, name: &str, element: DataType, axes: &[&str]) -> String {
        self.graph.borrow_mut().input.push(value_info(name, element, axes));
        name.into()
    }

    /// `value` must be the result of the last node.
    pub fn output(&self, value: &str, name: &str, axes: &[&str]) {
        let mut graph = self.graph.borrow_mut();
        let results = graph.node.iter_mut().flat_map(|node| &mut node.output);
        results.filter(|result| *result == value).for_each(|result| *result = name.into());
        graph.output.push(value_info(name, DataType::Float, axes));
    }

    pub fn initializer(&self, tensor: TensorProto) -> String {
        let name = tensor.name.clone();
        self.graph.borrow_mut().initializer.push(tensor);
        name
    }

    /// `dims` is empty for a scalar.
    pub fn constant<T: bytemuck::Pod>(&self, element: DataType, dims: &[i64], of: &[T]) -> String {
        let name = format!("nextup_constant_{}", self.graph.borrow().initializer.len());
        let raw_data = bytemuck::cast_slice::<_, u8>(of).to_vec().into();
        let (dims, data_type) = (dims.to_vec(), element.into());
        self.initializer(TensorProto { dims, data_type, name, raw_data, ..TensorProto::default() })
    }

    pub fn integers(&self, of: &[i64]) -> String {
        self.constant(DataType::Int64, &[of.len() as i64], of)
    }

    pub fn float(&self, number: f32) -> String {
        self.constant(DataType::Float, &[], &[number])
    }

    /// An empty name skips an optional input.
    pub fn op(&self, op: &str, inputs: &[&str], attributes: &[AttributeProto]) -> String {
        self.node("", op, inputs, attributes)
    }

    /// Skips the operator's first output.
    pub fn second_output_of(
        &self,
        op: &str,
        inputs: &[&str],
        attributes: &[AttributeProto],
    ) -> String {
        let name = self.op(op, inputs, attributes);
        if let Some(node) = self.graph.borrow_mut().node.last_mut() {
            node.output.insert(0, String::new());
        }
        name
    }

    pub fn contrib(&self, op: &str, inputs: &[&str], attributes: &[AttributeProto]) -> String {
        self.node(CONTRIB_DOMAIN, op, inputs, attributes)
    }

    pub fn cast(&self, value: &str, to: DataType) -> String {
        self.op("Cast", &[value], &[attribute::int("to", to as i64)])
    }

    /// Drops the axis. Operator set 18 made it an input of ReduceMax and ReduceMin.
    pub fn reduce(&self, op: &str, value: &str, axis: i64) -> String {
        let dropping = attribute::int("keepdims", 0);
        if self.opset < 18 {
            return self.op(op, &[value], &[dropping, attribute::ints("axes", &[axis])]);
        }
        self.op(op, &[value, &self.integers(&[axis])], &[dropping])
    }

    fn node(
        &self,
        domain: &str,
        op: &str,
        inputs: &[&str],
        attributes: &[AttributeProto],
    ) -> String {
        let mut graph = self.graph.borrow_mut();
        let name = format!("nextup_{op}_{}", graph.node.len());
        graph.node.push(NodeProto {
            input: inputs.iter().map(|&input| input.into()).collect(),
            output: vec![name.clone()],
            name: name.clone(),
            op_type: op.into(),
            attribute: attributes.to_vec(),
            domain: domain.into(),
        });
        name
    }

    pub fn into_model(self) -> Vec<u8> {
        let sets = [("", self.opset), (CONTRIB_DOMAIN, 1)];
        ModelProto {
            ir_version: IR_VERSION,
            graph: Some(GraphProto { name: "nextup".into(), ..self.graph.into_inner() }),
            opset_import: sets
                .map(|(domain, version)| OperatorSetProto { domain: domain.into(), version })
                .into(),
            functions: Vec::new(),
        }
        .encode_to_vec()
    }

    /// Bytes to put behind a model's. Protobuf merges the two, which adds these nodes, inputs and
    /// outputs to its graph and leaves all else as it is.
    pub fn into_suffix(self) -> Vec<u8> {
        ModelProto { graph: Some(self.graph.into_inner()), ..ModelProto::default() }.encode_to_vec()
    }
}

fn value_info(name: &str, element: DataType, axes: &[&str]) -> ValueInfoProto {
    let dimension = |axis: &&str| match axis.parse() {
        Ok(length) => Dimension { dim_value: Some(length), dim_param: None },
        Err(_) => Dimension { dim_value: None, dim_param: Some((*axis).into()) },
    };
    let shape = Some(ShapeProto { dim: axes.iter().map(dimension).collect() });
    let tensor_type = Some(TensorType { elem_type: element.into(), shape });
    ValueInfoProto { name: name.into(), r#type: Some(TypeProto { tensor_type }) }
}

/// The numbers are those of the schema's `AttributeType`.
pub mod attribute {
    use crate::onnx::proto::AttributeProto;

    pub fn float(name: &str, number: f32) -> AttributeProto {
        AttributeProto {
            name: name.into(),
            f: Some(number),
            r#type: 1,
            ..AttributeProto::default()
        }
    }

    pub fn int(name: &str, number: i64) -> AttributeProto {
        AttributeProto {
            name: name.into(),
            i: Some(number),
            r#type: 2,
            ..AttributeProto::default()
        }
    }

    pub fn ints(name: &str, numbers: &[i64]) -> AttributeProto {
        AttributeProto {
            name: name.into(),
            ints: numbers.to_vec(),
            r#type: 7,
            ..AttributeProto::default()
        }
    }
}
