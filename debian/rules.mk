# SPDX-License-Identifier: MIT
# debhelper writes into the tree that it builds and beside it, so it gets a copy.
DEB_TREE = $(BUILD)/deb/tnr-vgpu-$(VERSION)

.PHONY: deb
deb:
	rm -rf $(BUILD)/deb $(BUILD)/tnr-*.deb
	mkdir -p $(DEB_TREE)
	cp -pr $(filter-out build $(firstword $(subst /, ,$(BUILD:$(CURDIR)/%=%))),$(wildcard *)) $(DEB_TREE)
	cd $(DEB_TREE) && env -u MAKEFLAGS -u MAKELEVEL -u BUILD -u DESTDIR \
		DEB_BUILD_OPTIONS="noautodbgsym $$DEB_BUILD_OPTIONS" \
		dpkg-buildpackage --build=binary --no-sign --no-pre-clean
	mv $(BUILD)/deb/*.deb $(BUILD)/
