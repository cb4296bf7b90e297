#!/bin/sh
# Builds an archive for each platform into dist/, and their checksums. Run it through 'make dist'.
#
#   dist.sh VERSION OS/ARCH...
set -eu
version=$1
shift

rm -rf dist
for platform; do
	os=${platform%/*} arch=${platform#*/}
	name=warren_${version}_${os}_$arch
	GOOS=$os GOARCH=$arch make -s release VERSION="$version" BIN="dist/$name/"
	# Only tracked files, since deploy/ may hold secrets.
	git ls-files -z README.md 'CHANGELOG*' 'LICENSE*' docs deploy | tar --null -T - -cf - | tar -C "dist/$name" -xf -
	tar -C dist -czf "dist/$name.tar.gz" "$name"
	rm -r "dist/$name"
	echo "dist/$name.tar.gz"
done

cd dist
if command -v sha256sum >/dev/null; then
	sha256sum -- *.tar.gz >SHA256SUMS
else
	shasum -a 256 -- *.tar.gz >SHA256SUMS
fi
