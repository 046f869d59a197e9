//! The layers for a GPU, in ONNX Runtime's fused operators: seven nodes each.

use super::network::{Linear, Network, TEXTS};
use crate::Result;
use crate::onnx::{DataType, attribute};

/// Returns the last states, as `[texts, tokens, width]`.
pub fn layers(network: &Network) -> Result<String> {
    let (Network { graph, config, .. }, width) = (network, network.config.width);
    let add_and_norm = |input: &str, skipped: &str, norm: &str, bias: Option<String>| {
        let [scale, shift] = network.norm_weights(norm, width)?;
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
        let [weight, bias] = network.joined(&parts)?;
        let mut inputs = vec![&*states, &weight, &bias, &lengths];
        inputs.extend(position_bias.iter().flat_map(|bias| ["", bias]));
        let heads = attribute::int("num_heads", config.heads as i64);
        let attended = graph.contrib("Attention", &inputs, &[heads]);
        let output = square(&names.attention_output)?;
        states = residual(&attended, output, &states, &names.attention_norm)?;

        let expand = network.linear(&names.expand, width, config.inner_width)?;
        let expanded = network.multiply(&states, &expand)?;
        let inner = network.activate(config.activation, &expanded, &network.bias(&expand)?);
        let contract = network.linear(&names.contract, config.inner_width, width)?;
        states = residual(&inner, contract, &states, &names.output_norm)?;
    }
    Ok(states)
}
