//! The layers for a GPU, in ONNX Runtime's fused operators: seven nodes each.

use super::network::{Linear, Network, TEXTS};
use crate::Result;
use crate::onnx::{DataType, attribute};

/// Returns the last states, as `[texts, tokens, width]`.
pub fn layers(network: &Network) -> Result<String> {
    let (Network { graph, config, .. }, width) = (network, network.config.width);
    let add_and_norm = |input: &str, skipped: &str, norm: &str, bias: Option<String>| {
        let [scale, shift] = network.norm_weights(norm)?;
        let inputs =
            Vec::from_iter([input, skipped, &scale, &shift].into_iter().chain(bias.as_deref()));
        let epsilon = attribute::float("epsilon", config.epsilon);
        Result::<_>::Ok(graph.contrib("SkipLayerNormalization", &inputs, &[epsilon]))
    };
    let residual = |input: &str, linear: Linear, skipped: &str, norm: &str| {
        let product = network.multiply(input, &linear)?;
        add_and_norm(&product, skipped, norm, Some(network.bias(&linear)?))
    };

    let [words, positions] = network.embeddings()?;
    // The fused attention kernels take the texts' lengths, and not a mask.
    let lengths = graph.input("lengths", DataType::Int32, &[TEXTS]);
    let position_bias = network.position_bias()?;
    let mut states = add_and_norm(&words, &positions, "embeddings.LayerNorm", None)?;
    for layer in 0..config.layers {
        let names = config.layer_names(layer);
        let square = |name| network.linear(name, width, width);
        let parts = [square(&names.query)?, square(&names.key)?, square(&names.value)?];
        let [weight, bias] = joined(network, &parts)?;
        let mut inputs = vec![&*states, &weight, &bias, &lengths];
        inputs.extend(position_bias.iter().flat_map(|bias| ["", bias]));
        let heads = attribute::int("num_heads", config.heads as i64);
        let attended = graph.contrib("Attention", &inputs, &[heads]);
        let output = square(&names.attention_output)?;
        states = residual(&attended, output, &states, &names.attention_norm)?;

        let expand = network.linear(&names.expand, width, config.inner_width)?;
        let inner = network.activate(&network.multiply(&states, &expand)?, &network.bias(&expand)?);
        let contract = network.linear(&names.contract, config.inner_width, width)?;
        states = residual(&inner, contract, &states, &names.output_norm)?;
    }
    Ok(states)
}

/// The matrices of query, key and value side by side, and their biases.
fn joined(network: &Network, parts: &[Linear; 3]) -> Result<[String; 2]> {
    let (name, width, element) = (parts[0].name, network.config.width, network.element);
    let weight = |row, at: usize| parts[at / width].weight.get(at % width, row);
    let bias = |_, at: usize| parts[at / width].bias.get(0, at % width);
    Ok([
        network.weight(&format!("{name}.joined.weight"), element, &[width, 3 * width], weight)?,
        network.weight(&format!("{name}.joined.bias"), element, &[3 * width], bias)?,
    ])
}
