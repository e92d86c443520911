# shellcheck shell=bash disable=SC2034 # the scripts that source this file use the lists
# Everything that scripts/setup installs. Source scripts/common.sh first.

# The libraries that weft links or loads, on any CPU.
library_packages=(
    libbpf-dev libc6-dev libcurl4-openssl-dev libdw-dev libelf-dev libiberty-dev libjansson-dev liblzma-dev
    libmicrohttpd-dev libncurses-dev libprotobuf-c-dev libxxhash-dev zlib1g-dev
)
build_packages=(bpftool clang-19 gcc llvm-19 make openjdk-17-jdk-headless protobuf-c-compiler "${library_packages[@]}")
[ "$(uname -m)" != x86_64 ] || build_packages+=(libzydis-dev)
test_packages=(
    bash-completion binutils ca-certificates chromium clang-format-19 clang-tidy-19 curl fonts-dejavu-core g++
    groff-base jattach libc6-dbg libclang-rt-19-dev libcmocka-dev libdevel-nytprof-perl libfuse3-dev libjemalloc2
    libtcmalloc-minimal4 libtomcat10-embed-java
    libxerial-sqlite-jdbc-java libxerial-sqlite-jdbc-jni linux-perf maven musl-tools openjdk-17-jre-zero openssl
    patchelf python3-venv runc rustc shellcheck squashfs-tools tmux tomcat10-examples tomcat10-user util-linux wrk xz-utils
)
conda_packages=(jdk8:openjdk=8 jdk11:openjdk=11 jdk21:openjdk=21 jdk25:openjdk=25 go:go-nocgo helm:kubernetes-helm)
new_jdks=(26 27)
jars=(
    org.openjdk.jmc:common:9.1.2 org.openjdk.jmc:flightrecorder:9.1.2 org.lz4:lz4-java:1.8.0
    tools.profiler:async-profiler:4.5 tools.profiler:jfr-converter:4.5
    io.opentelemetry:opentelemetry-{api,common,context,sdk-common,sdk-trace}:1.68.0
)
kubernetes_packages=(kubernetes-{server,node,client}"=1.34" etcd)
early_jdk=28
opentelemetry_agent_jar=io.opentelemetry.javaagent:opentelemetry-javaagent:2.34.0
kafka_jar=org.apache.kafka:kafka_2.13:4.4.0
lucene_jar=org.apache.lucene:lucene-core:9.12.3
# For the long tests and the benchmark of native memory.
native_memory_jars=(io.netty:netty-{buffer,common}:4.2.21.Final org.rocksdb:rocksdbjni:11.8.1:jar:linux64)
graal_jars=(org.graalvm.compiler:compiler:25.0.2 org.graalvm.sdk:{word,collections}:25.0.2
    org.graalvm.truffle:truffle-compiler:25.0.2)

has_python_tools() {
    cmp -s tests/requirements.txt "$WEFT_TOOLS/venv/requirements.txt"
}

# has_jar GROUP:ARTIFACT:VERSION[:jar:CLASSIFIER]
has_jar() {
    local artifact version classifier
    IFS=: read -r _ artifact version _ classifier <<<"$1"
    [ -f "$WEFT_TOOLS/jars/$artifact-$version${classifier:+-$classifier}.jar" ]
}

# Whether `scripts/setup test` has nothing left to install.
has_test_tools() {
    local name
    [ -z "$(missing_debian "${build_packages[@]}" "${test_packages[@]}")" ] && has_python_tools || return
    for name in "${conda_packages[@]%%:*}" "${new_jdks[@]/#/jdk}"; do [ -f "$WEFT_TOOLS/$name/.installed" ] || return; done
    for name in "${jars[@]}"; do has_jar "$name" || return; done
}
