package node

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"
)

func TestOnlyReadingARequestHasADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		port := bufconn.Listen(1 << 10)
		n := &node{config: &Config{Logger: slog.New(slog.DiscardHandler)}}
		slow := func(w http.ResponseWriter, r *http.Request) {
			if _, err := io.ReadAll(r.Body); err != nil {
				w.WriteHeader(http.StatusBadRequest)
			} else if time.Sleep(time.Hour); r.Context().Err() != nil {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}
		go func() { _ = n.serveHTTP(t.Context(), http.HandlerFunc(slow), []net.Listener{port}) }()
		for request, status := range map[string]string{
			"POST /login HTTP/1.0\r\nContent-Length: 9\r\n\r\nhalf": "400",
			"GET /api/backup HTTP/1.0\r\n\r\n":                      "200",
		} {
			conn, err := port.Dial()
			if err != nil {
				t.Fatal(err)
			}
			_, _ = io.WriteString(conn, request)
			_ = conn.SetReadDeadline(time.Now().Add(2 * time.Hour))
			if answer, err := io.ReadAll(conn); !strings.HasPrefix(string(answer), "HTTP/1.0 "+status) {
				t.Errorf("%q: got %q and %v, want %s", request, answer, err, status)
			}
			conn.Close()
		}
	})
}
