package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"warren/test/harness"
)

// BenchmarkManyQueues times requests to a follower of three nodes that hold 50,000 bound queues.
func BenchmarkManyQueues(b *testing.B) {
	node := harness.Start(b, harness.Config{Size: 3}).Followers()[0]
	request := func(b *testing.B, method, path, body string) {
		if status, reply, err := node.Request(method, "/api/"+path, body); err != nil || status >= http.StatusMultipleChoices {
			b.Fatalf("%s %s: %d %s %v", method, path, status, reply, err)
		}
	}
	var queues, bindings []string
	for i := range 50_000 {
		queues = append(queues, fmt.Sprintf(`{"name":"queue-%d","arguments":{"x-queue-type":"quorum"}}`, i))
		bindings = append(bindings, fmt.Sprintf(`{"source":"amq.direct","destination":"queue-%d","destination_type":"queue","routing_key":"%[1]d"}`, i))
	}
	definitions := `{"queues":[` + strings.Join(queues, ",") + `],"bindings":[` + strings.Join(bindings, ",") + `]}`
	b.Run("import", func(b *testing.B) {
		for b.Loop() {
			request(b, http.MethodPost, "definitions/%2F", definitions)
		}
	})
	request(b, http.MethodPost, "definitions/%2F", definitions)
	for _, get := range [][2]string{
		{"page", "queues?page=250"},
		{"sorted", "queues?page=1&sort=message_stats.publish_details.rate"},
		{"regex", "queues?page=1&use_regex=true&name=^(?!amq).*99$"},
		{"overview", "overview"},
		{"export", "definitions"},
		{"unpaged", "queues"},
		{"columns", "queues?columns=name,messages"},
	} {
		b.Run(get[0], func(b *testing.B) {
			for b.Loop() {
				request(b, http.MethodGet, get[1], "")
			}
		})
	}
	b.Run("policy", func(b *testing.B) {
		for length := 1; b.Loop(); length++ {
			request(b, http.MethodPut, "policies/%2F/all", fmt.Sprintf(`{"pattern":"^(?!amq\\.).*","definition":{"max-length":%d}}`, length))
		}
	})
}
