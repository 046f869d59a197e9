#!/usr/bin/env bash
# Kills the server, its worker and an import at random moments, and checks what was stored.
#
# bench/crashes.sh [ROUNDS]
set -euo pipefail
cd "$(dirname "$0")/.."
CRASH_ROUNDS=${1:-200} exec cargo test --workspace --test e2e crashes::
