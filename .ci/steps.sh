# Runs the shell functions of .ci/run as steps. A step's output is printed whole, once it has ended.

logs=target/ci-logs
mkdir -p "$logs"

step() (
    echo "== $1: started at $SECONDS s"
    trap 'exit 130' INT
    TIMEFORMAT="== $1: took %0R s, with %0U + %0S s of CPU time"
    # With `||` after it, the function would run on past a command that fails.
    set +e
    (set -e; time "$1") < /dev/null > "$logs/$1" 2>&1
    status=$?
    cat "$logs/$1"
    [ "$status" = 0 ] || echo "== $1: FAILED"
    exit "$status"
)

# Each argument is a list of steps that run in turn. The first failure ends the script.
side_by_side() {
    local list names
    for list; do
        read -ra names <<< "$list"
        # A session can be stopped as a whole. Linux also shares the cores evenly between sessions,
        # so that one list's compiler does not starve another's workers, which run at low priority.
        env --default-signal=INT SECONDS="$SECONDS" setsid bash .ci/run "${names[@]}" &
        groups+=("-$!")
    done
    for list; do wait -n; done
    groups=()
}

# On an interrupt, tests stop their servers and remove their files.
stop_steps() {
    [ "${#groups[@]}" != 0 ] || return 0
    kill -INT -- "${groups[@]}" 2> /dev/null || true
    for _ in {1..30}; do
        kill -0 -- "${groups[@]}" 2> /dev/null || return 0
        sleep 1
    done
    kill -KILL -- "${groups[@]}" 2> /dev/null || true
}

groups=()
trap stop_steps EXIT
