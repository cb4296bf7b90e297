// Package version names this build.
package version

// Version is Warren's own version. Release builds set it with -ldflags -X.
var Version = "0.2.0-dev"

// RabbitMQ is the level of RabbitMQ that Warren reports, because clients branch on it.
const RabbitMQ = "4.2.0"
