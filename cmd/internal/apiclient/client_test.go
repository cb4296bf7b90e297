package apiclient

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestPathKeepsEachNameInItsSegment(t *testing.T) {
	got := Path("queues", "/", "a+b c?#%", "..")
	if want := "/api/queues/%2F/a%2Bb%20c%3F%23%25/%2E%2E"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestABadURLIsRefusedWithoutShowingItsPassword(t *testing.T) {
	for _, url := range []string{
		"u:hunter2@host", "amqp://u:hunter2@host", "http://u:hunter2%@host", "http://u:hunter2/x@host",
		"http://u:12/hunter2@host", "http://u:12#hunter2@host", "http://u:12?hunter2@host",
	} {
		if _, err := New(Options{URL: url}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestRefusalsCarryTheReasonAndRedirectsAreNotFollowed(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/moved" {
			http.Redirect(w, r, "/", http.StatusFound)
			return
		}
		user, password, _ := r.BasicAuth()
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"reason": "%s %s %s\u001b"}`, r.URL.Path, user, password)
	}))
	defer server.Close()
	client, err := New(Options{URL: strings.Replace(server.URL, "//", "//ann:p%40ss@", 1) + "/api/"})
	if err != nil {
		t.Fatal(err)
	}
	err = client.Do(t.Context(), http.MethodGet, Path("x"), nil, nil)
	if !HasStatus(err, http.StatusBadRequest) || err.Error() != `/api/x ann p@ss\x1b` {
		t.Errorf("a refusal gave %v", err)
	}
	if err := client.Do(t.Context(), http.MethodPost, Path("moved"), nil, nil); !HasStatus(err, http.StatusFound) {
		t.Errorf("a redirect gave %v", err)
	}
}
