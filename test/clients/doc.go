// Package clients runs real client libraries and frameworks, and the examples, on a cluster
// of three nodes. Its tests have the build tag "clients": run them with make test-clients,
// which installs what they need.
//
// Each test starts its own Warren cluster, unless these variables name a running RabbitMQ:
//
//	WARREN_TEST_URL       the AMQP URLs of its three nodes, separated by commas
//	WARREN_TEST_HTTP_URL  their management URLs, in the same order, where guest is an administrator
//	WARREN_TEST_KILL      a command that kills the node whose number (from 1) is added to it
//	WARREN_TEST_START     a command that starts that node again, and returns when it is up
//
// Without the last two, the tests that kill a node are skipped.
package clients
