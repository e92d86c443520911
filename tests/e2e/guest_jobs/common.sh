# shellcheck shell=bash
# What the jobs share. They wait for conditions, since an emulated machine has no speed to rely on.

# start_recording LOG COMMAND...: returns once it samples, and sets $recorder.
start_recording() {
    log=$1
    "${@:2}" 2>"$log" &
    recorder=$!
    await 'weft: recording'
}

# await TEXT: until the recording's log has it.
await() {
    until grep -qs "$1" "$log"; do
        if ! kill -0 "$recorder" || grep -qs 'no agent' "$log"; then cat "$log" && exit 1; fi
        sleep 0.2
    done
}

stop_recording() {
    kill "$recorder"
    wait "$recorder" || { cat "$log" && exit 1; }
}

# start_puppet COMMAND...: a JVM that runs tests/workloads/agent/Puppet.java. Sets $puppet.
start_puppet() {
    coproc PUPPET { exec "$@"; }
    puppet=$!
    read -r <&"${PUPPET[0]}"
}

# order METHOD NUMBER...: returns when the puppet has run it.
order() {
    echo "$*" >&"${PUPPET[1]}"
    read -r <&"${PUPPET[0]}"
}

stop_puppet() {
    order Puppet.halt || true
    wait "$puppet"
}
