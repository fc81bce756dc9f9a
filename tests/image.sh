#!/usr/bin/env bash
# Builds the Dockerfile with buildah, on a base image made from this machine's own toolchain, and runs
# the program from the result. Needs root, and a /usr that /bin and /lib link into.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
b() { buildah --root "$work/storage" --runroot "$work/run" --storage-driver vfs "$@"; }

cargo fetch --locked
base=$(b from scratch)
root=$(b mount "$base")
mkdir -p "$root"/{usr,etc/alternatives,tmp,toolchain,cargo/registry}
for link in bin lib lib64 sbin; do ln -s "usr/$link" "$root/$link"; done
b config --env PATH=/toolchain/bin:/usr/bin --env CARGO_HOME=/cargo --env CARGO_NET_OFFLINE=true "$base"
b commit --quiet "$base" localhost/build-base >/dev/null

b bud --isolation chroot --pull-never --tag localhost/churnguard \
  --build-arg BUILD_IMAGE=localhost/build-base \
  --volume /usr:/usr:ro --volume /etc/alternatives:/etc/alternatives:ro \
  --volume "$(rustc --print sysroot):/toolchain:ro" \
  --volume "${CARGO_HOME:-$HOME/.cargo}/registry:/cargo/registry" .

container=$(b from --pull-never localhost/churnguard)
files=$(b mount "$container")
megabytes=$(du --summarize --block-size=1MB "$files" | cut -f1)
echo "The image holds $megabytes MB: $(cd "$files" && find . -type f | sort | xargs)"
test "$megabytes" -lt 40
test -z "$(find "$files" -name '*sh')"
test "$(b inspect --format '{{.OCIv1.Config.User}}' localhost/churnguard)" = 65532:65532
b run --isolation chroot "$container" -- /churnguard --version
b run --isolation chroot "$container" -- /churnguard check - <certs/cert-manager.yaml
