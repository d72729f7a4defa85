// Package operations tests the operational features, through the real binary and
// third-party tools: the console in Chromium, metrics with promtool, traces at
// an OTLP receiver, the CloudEvents SDKs, access control, and installation.
//
// `make test-tools` installs those tools. A test that lacks one fails, and -short skips it.
package operations
