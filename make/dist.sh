#!/bin/sh
# Builds a release. Usage, from the root: dist.sh OUTPUT_DIRECTORY VERSION OS/ARCH...
set -eu

mkdir -p "$1"
output_directory=$(cd "$1" && pwd) version=$2
shift 2
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

common=$stage/common
mkdir -p "$common/manifests" "$stage/release"
cp -R ./*.md docs examples deploy/monitoring "$common"
for kustomization in deploy/*/kustomization.yaml; do
	directory=$(dirname "$kustomization")
	kubectl kustomize "$directory" >"$common/manifests/$(basename "$directory").yaml"
done
cp "$common"/manifests/*.yaml "$stage/release"

for platform; do
	os=${platform%/*} arch=${platform#*/}
	name=backstop_${version}_${os}_$arch
	cp -R "$common" "$stage/$name"
	GOOS=$os GOARCH=$arch go build -ldflags "-s -w -X main.version=$version" -o "$stage/$name/backstop" ./cmd/backstop
	tar -C "$stage" -czf "$stage/release/$name.tar.gz" "$name"
done

cd "$stage/release"
shasum -a 256 -- * >"$stage/checksums.txt"
mv -- * "$stage/checksums.txt" "$output_directory"
cat "$output_directory/checksums.txt"
