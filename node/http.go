package node

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"warren/node/httpapi"
	"warren/node/ui"
)

// httpShutdownTimeout is how long requests may take to finish when the node stops.
const httpShutdownTimeout = time.Second

// maxHeaderBytes bounds what a socket holds before anybody has logged in.
const maxHeaderBytes = 32 << 10

// monitoringPaths are served on the HTTP ports, and alone on the port for metrics.
var monitoringPaths = []string{"/metrics", "/metrics/per-object", "/healthz", "/readyz"}

func (n *node) monitoringRoutes() http.Handler {
	mux := http.NewServeMux()
	n.metrics.Mount(mux, n.service, n.replica, n.allowance)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "alive\n") })
	mux.HandleFunc("GET /readyz", n.readyz)
	return mux
}

func (n *node) routes(monitoring http.Handler) http.Handler {
	mux := http.NewServeMux()
	for _, path := range monitoringPaths {
		mux.Handle("GET "+path, monitoring)
	}
	mux.Handle("/", ui.New(n.service, n.config.Logger))
	api := httpapi.New(n.service)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, httpapi.Prefix) {
			api.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	})
}

func (n *node) readyz(w http.ResponseWriter, _ *http.Request) {
	if n.stopping.Load() || !n.imported.Load() || !n.replica.Ready() {
		http.Error(w, "not ready", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ready\n")
}

func (n *node) serveHTTP(ctx context.Context, handler http.Handler, ports []net.Listener) error {
	server := &http.Server{
		Handler:           handler,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       2 * time.Minute, // For the body. It does not limit the answer.
		IdleTimeout:       2 * time.Minute,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		// It logs what clients get wrong, such as failed TLS handshakes.
		ErrorLog: slog.NewLogLogger(n.config.Logger.Handler(), slog.LevelInfo),
	}
	listeners, ctx := errgroup.WithContext(ctx)
	for _, listener := range ports {
		listeners.Go(func() error { return server.Serve(listener) })
	}
	<-ctx.Done()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), httpShutdownTimeout)
	defer cancel()
	if server.Shutdown(grace) != nil {
		server.Close()
	}
	if err := listeners.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
