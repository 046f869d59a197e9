//! The settings of ONNX Runtime's CUDA provider.

use ort::ep::cuda::AttentionBackend;
use ort::ep::{ArenaExtendStrategy, CUDA, ExecutionProviderDispatch};

pub fn cuda_provider(ordinal: u32, cap: u64) -> ExecutionProviderDispatch {
    // All but cuDNN's, which plans anew for each shape, and hardly two batches have one shape.
    let attention = AttentionBackend::FLASH_ATTENTION
        | AttentionBackend::EFFICIENT_ATTENTION
        | AttentionBackend::TRT_FUSED_ATTENTION
        | AttentionBackend::TRT_FLASH_ATTENTION
        | AttentionBackend::MATH;
    CUDA::default()
        .with_device_id(ordinal as i32)
        .with_memory_limit(cap as usize)
        .with_arena_extend_strategy(ArenaExtendStrategy::SameAsRequested)
        // TF32 rounds fp32 matrices to ten bits, which moves a trained model's scores.
        .with_tf32(false)
        // Sums at fp32. A variance can overflow at fp16.
        .with_skip_layer_norm_strict_mode(true)
        .with_attention_backend(attention)
        .build()
        // Without this, a provider that fails to load leaves the graph on the CPU in silence.
        .error_on_failure()
}
