// Package ui serves the management pages.
//
// Pages are rendered on the server and work without script, which only keeps their figures
// current. Whatever they show or change goes through a manage.Actor, which checks permissions.
//
// Names travel in the query string, because a path cannot carry one such as "..".
package ui

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"sync/atomic"

	"warren/fsm/refusal"
	"warren/node/manage"
)

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// refreshHeader marks the requests by which the script keeps a page current.
const refreshHeader = "Warren-Refresh"

var pages = map[string]func(*request) (*page, error){
	"/{$}":            overviewPage,
	"/queues":         queuesPage,
	"/queue":          queuePage,
	"/queue/messages": messagesPage,
	"/exchanges":      exchangesPage,
	"/exchange":       exchangePage,
	"/connections":    connectionsPage,
	"/connection":     connectionPage,
	"/channels":       channelsPage,
	"/channel":        channelPage,
	"/consumers":      consumersPage,
	"/users":          usersPage,
	"/user":           userPage,
	"/vhosts":         vhostsPage,
	"/vhost":          vhostPage,
	"/policies":       policiesPage,
	"/limits":         limitsPage,
}

var dialogs = map[string]func(*request) (*dialog, error){
	"/queues/new":              addQueue,
	"/queue/publish":           publishToQueue,
	"/queue/redrive":           redriveQueue,
	"/queue/purge":             purgeQueue,
	"/queue/delete":            deleteQueue,
	"/queue/bind":              bindQueue,
	"/exchanges/new":           addExchange,
	"/exchange/publish":        publishToExchange,
	"/exchange/delete":         deleteExchange,
	"/exchange/bind":           bindExchange,
	"/exchange/unbind":         unbind,
	"/connection/close":        closeConnection,
	"/users/new":               addUser,
	"/user/edit":               editUser,
	"/user/delete":             deleteUser,
	"/user/limits":             editUserLimits,
	"/permission/edit":         editPermission,
	"/permission/delete":       deletePermission,
	"/topic-permission/edit":   editTopicPermission,
	"/topic-permission/delete": deleteTopicPermission,
	"/vhosts/new":              addVHost,
	"/vhost/edit":              editVHost,
	"/vhost/delete":            deleteVHost,
	"/vhost/limits":            editVHostLimits,
	"/policies/new":            addPolicy,
	"/policy/edit":             editPolicy,
	"/policy/delete":           deletePolicy,
	"/definitions":             importDefinitions,
}

type server struct {
	service   *manage.Service
	log       *slog.Logger
	lastDoubt atomic.Int64
}

// New returns the handler of the UI, to be mounted at the root.
func New(service *manage.Service, log *slog.Logger) http.Handler {
	s := &server{service: service, log: log}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /static/{file}", serveAsset)
	mux.Handle("GET /login", s.public(showLogin))
	mux.Handle("POST /login", s.public(logIn))
	mux.Handle("POST /logout", s.public(logOut))
	mux.Handle("GET /queue/body", s.private(downloadBody))
	mux.Handle("GET /definitions/export", s.private(exportDefinitions))
	for path, build := range pages {
		mux.Handle("GET "+path, s.private(showPage(build)))
	}
	for path, build := range dialogs {
		mux.Handle("GET "+path, s.private(showDialog(build)))
		mux.Handle("POST "+path, s.private(submitDialog(build)))
	}
	mux.Handle("GET /", s.public(func(*request) error { return refusal.Missing("There is no page at this address.") }))

	sameOrigin := http.NewCrossOriginProtection()
	sameOrigin.SetDenyHandler(s.public(func(*request) error {
		return refusal.Deny("This form was sent from another site. If a proxy stands in between, have it pass on the Host header.")
	}))
	return withHeaders(sameOrigin.Handler(mux))
}

func withHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// request is one exchange with a browser.
type request struct {
	*http.Request
	*server
	w      http.ResponseWriter
	query  url.Values
	actor  *manage.Actor // Nil on a public page.
	notice notice
}

func (s *server) public(handle func(*request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, plain *http.Request) {
		r := &request{Request: plain, server: s, w: w, query: plain.URL.Query()}
		if err := handle(r); err != nil {
			status := statusOf(err)
			r.render(status, &page{template: "error", Title: errorTitles[status], Data: explain(err)})
		}
	})
}

func (s *server) private(handle func(*request) error) http.Handler {
	return s.public(func(r *request) error {
		if r.actor = r.authenticate(); r.actor == nil {
			return r.askToLogIn()
		}
		if r.takeNotice(); r.notice.Text != "" {
			s.service.CatchUp(r.Context()) // The change that it reports may have gone through another node.
		}
		return handle(r)
	})
}

func (r *request) isRefresh() bool { return r.Header.Get(refreshHeader) != "" }

// subject returns the virtual host and the name that the address is about.
func (r *request) subject() (vhost, name string) { return r.query.Get("vhost"), r.query.Get("name") }

func (r *request) redirect(to string) { http.Redirect(r.w, r.Request, to, http.StatusSeeOther) }

// download makes the response a file to save, which the browser does not interpret.
func (r *request) download(filename string, write func(io.Writer) error) {
	r.w.Header().Set("Content-Type", "application/octet-stream")
	r.w.Header().Set("Content-Disposition", "attachment; filename="+filename)
	if write(r.w) != nil {
		panic(http.ErrAbortHandler) // The only way left to tell the browser that it is cut short.
	}
}

// address returns a path with a query of names and values in turn.
func address(path string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

// at returns the address of a page about something in a virtual host.
func at(path, vhost, name string) string { return address(path, "vhost", vhost, "name", name) }

// named returns the address of a page about something that is in no virtual host.
func named(path, name string) string { return address(path, "name", name) }

var errorTitles = map[int]string{
	http.StatusBadRequest:            "That cannot be done",
	http.StatusForbidden:             "Not allowed",
	http.StatusNotFound:              "Not found",
	http.StatusRequestEntityTooLarge: "Too large",
	http.StatusServiceUnavailable:    "Not available right now",
}

func statusOf(err error) int {
	if _, ok := errors.AsType[*manage.TooLargeError](err); ok {
		return http.StatusRequestEntityTooLarge
	}
	switch refused, ok := errors.AsType[*refusal.Error](err); {
	case !ok:
		return http.StatusServiceUnavailable
	case refused.Kind == refusal.NotFound:
		return http.StatusNotFound
	case refused.Kind == refusal.Forbidden:
		return http.StatusForbidden
	}
	return http.StatusBadRequest
}

func explain(err error) string { return sentence(err.Error()) }
