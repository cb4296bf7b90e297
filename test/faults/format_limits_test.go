package faults_test

import (
	"net/http"
	"strings"
	"testing"
)

func TestLimitsOnMessagesWaitForTheUpgrade(t *testing.T) {
	node := start(t, 1, holdFormat...).Nodes[0]
	for _, request := range [][3]string{
		{http.MethodPut, "/api/vhost-limits/%2F/max-messages", `{"value":5}`},
		{http.MethodPost, "/api/definitions", `{"parameters":[{"vhost":"/","component":"vhost-limits","name":"limits","value":{"max-message-bytes":5}}]}`},
	} {
		status, reply, err := node.Request(request[0], request[1], request[2])
		if err != nil || status != http.StatusBadRequest || !strings.Contains(string(reply), "upgraded on all nodes") {
			t.Errorf("%s: got %d %s, %v", request[1], status, reply, err)
		}
	}
	node.Call(http.MethodPut, "/api/vhost-limits/%2F/max-queues", `{"value":5}`)
}
