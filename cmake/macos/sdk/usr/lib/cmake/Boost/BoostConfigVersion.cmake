set(PACKAGE_VERSION_COMPATIBLE TRUE) # scripts/macos-sdk pins the version.
