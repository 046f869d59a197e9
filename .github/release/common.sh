# shellcheck shell=bash disable=SC2034
# What the release scripts share. They run in the repository's root.
set -euo pipefail

# toml FILE KEY...
toml() {
    python3 -c '
import functools, operator, sys, tomllib
with open(sys.argv[1], "rb") as file:
    print(functools.reduce(operator.getitem, sys.argv[2:], tomllib.load(file)))' "$@"
}

version=$(toml Cargo.toml workspace package version)
# This loads ONNX Runtime in a worker and encodes with it. It needs no network.
encoder=$PWD/tests/fixtures/tiny-encoder
doctor=(doctor --device cpu --model "$encoder" --pooling mean --max-tokens 16)
