# From the repository's root:
#   docker build -f docker/Dockerfile -t nextup:0.1.0 .
#   docker build -f docker/Dockerfile -t nextup:0.1.0-cuda --target cuda .

ARG ONNX_RUNTIME=1.32.0

FROM rust:1.95-trixie AS program
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /program

FROM python:3.12-slim-trixie AS installer
COPY --from=program /program/bin/nextup /usr/local/bin/
ENV XDG_CACHE_HOME=/cache PIP_NO_CACHE_DIR=1

# Of the wheels, the images keep only the shared libraries and the licences.
FROM installer AS cpu-runtime
RUN nextup install-runtime cpu \
    && mv /cache/nextup/onnxruntime-* /opt/onnxruntime \
    && find /opt/onnxruntime -type f ! -name 'lib*.so*' ! -ipath '*licen[cs]e*' ! -iname '*notice*' -delete

FROM installer AS cuda-runtime
RUN nextup install-runtime cuda \
    && mv /cache/nextup/onnxruntime-* /opt/onnxruntime \
    && find /opt/onnxruntime -type f ! -name 'lib*.so*' ! -ipath '*licen[cs]e*' ! -iname '*notice*' -delete

FROM debian:trixie-slim AS base
ARG ONNX_RUNTIME
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl libstdc++6 \
    && rm -r /var/lib/apt/lists/* \
    && groupadd --gid 10001 nextup \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/nextup --no-create-home nextup \
    && install --directory --owner 10001 --group 10001 /var/lib/nextup
COPY LICENSE /usr/share/doc/nextup/
# Downloaded models go under HOME, so one volume keeps them and the data.
ENV HOME=/var/lib/nextup \
    NEXTUP_DATA_DIR=/var/lib/nextup/data \
    NEXTUP_LISTEN=0.0.0.0:8080 \
    ORT_DYLIB_PATH=/opt/onnxruntime/onnxruntime/capi/libonnxruntime.so.$ONNX_RUNTIME
USER 10001:10001
WORKDIR /var/lib/nextup
VOLUME /var/lib/nextup
EXPOSE 8080
# Not /readyz: a server that builds its first index is healthy. A first start downloads the model.
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m \
    CMD curl --fail --silent --show-error --noproxy '*' "http://127.0.0.1:${NEXTUP_LISTEN##*:}/livez"
ENTRYPOINT ["nextup"]
CMD ["serve"]

FROM base AS cuda
COPY --from=cuda-runtime /opt/onnxruntime /opt/onnxruntime
COPY --from=program /program/bin/nextup /usr/local/bin/
# The driver comes from the host, and some clusters mount it in /usr/local/nvidia. NVML, which
# measures the card's memory, is part of `utility`.
ENV LD_LIBRARY_PATH=/opt/onnxruntime/nvidia/cu13/lib:/opt/onnxruntime/nvidia/cudnn/lib:/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    NVIDIA_REQUIRE_CUDA="cuda>=13.0" \
    NEXTUP_DEVICE=cuda

FROM base AS cpu
COPY --from=cpu-runtime /opt/onnxruntime /opt/onnxruntime
COPY --from=program /program/bin/nextup /usr/local/bin/
