// Package httpapi serves RabbitMQ's management API, and Warren's few additions to it, on top of
// package manage.
package httpapi

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"warren/fsm/refusal"
	"warren/node/auth"
	"warren/node/manage"
)

// Prefix starts every path of the API.
const Prefix = "/api/"

// Handler serves the API. It must get requests as they came, and not through an http.ServeMux,
// which redirects paths that hold an empty name or one made of dots.
type Handler struct {
	service *manage.Service
	routes  []route
	origins http.CrossOriginProtection
}

// New returns the API of a service.
func New(service *manage.Service) *Handler { return &Handler{service: service, routes: routes()} }

// An endpoint returns the body of a 200, or else a reply.
type endpoint func(*request) (any, error)

// reply is an answer with a status of its own. The zero reply means that the endpoint has
// written its answer itself.
type reply struct {
	status int
	body   any
}

// done answers a change that has no result.
func done(err error) (any, error) { return reply{status: http.StatusNoContent}, err }

// stored answers a PUT.
func stored(created bool, err error) (any, error) {
	if created {
		return reply{status: http.StatusCreated}, err
	}
	return done(err)
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) { respond(w, r, h.serve) }

// Guard gives a read-only page outside the API the API's login and errors. Unless serve returns
// an error, it has written its own answer.
func Guard(service *manage.Service, serve func(*manage.Actor, http.ResponseWriter, *http.Request) error) http.Handler {
	h := &Handler{service: service}
	guarded := func(w http.ResponseWriter, r *http.Request) (any, error) {
		actor, err := h.login(r, false)
		if err != nil {
			return nil, err
		}
		return reply{}, serve(actor, w, r)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { respond(w, r, guarded) })
}

func respond(w http.ResponseWriter, r *http.Request, serve func(http.ResponseWriter, *http.Request) (any, error)) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	result, err := serve(w, r)
	if errors.Is(err, errNoLogin) || errors.Is(err, auth.ErrRefused) {
		w.Header().Set("WWW-Authenticate", `Basic realm="Warren", charset="UTF-8"`)
	}
	if err != nil {
		result = failure(err)
	}
	answer, ok := result.(reply)
	if !ok {
		answer = reply{http.StatusOK, result}
	}
	if answer.body != nil {
		w.Header().Set("Content-Type", "application/json")
	}
	if answer.status != 0 {
		w.WriteHeader(answer.status)
	}
	if answer.body != nil {
		encoder := json.NewEncoder(w)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(answer.body) // It fails only if the client has gone.
	}
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request) (any, error) {
	// A browser that remembers a login sends it along with any page's request.
	if h.origins.Check(r) != nil {
		return problem(http.StatusForbidden, "forbidden", "a page from another origin may not change anything"), nil
	}
	found, allowed := match(h.routes, r)
	switch {
	case found == nil && len(allowed) == 0:
		return nil, refusal.Missing("Not Found")
	case found == nil:
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		return problem(http.StatusMethodNotAllowed, "method_not_allowed", "use "+strings.Join(allowed, " or ")), nil
	}
	actor, err := h.login(r, !found.local)
	if err != nil {
		return nil, err
	}
	return found.serve(&request{Actor: actor, service: h.service, http: r, writer: w, query: r.URL.Query()})
}

var (
	errNoLogin   = errors.New("log in with a user name and password")
	errNoCluster = errors.New("this node has not joined a cluster yet, or is still reading its data, so it knows no users")
)

// login may first bring the replica up to date, so that a client behind a load balancer reads
// through one node what it has just written through another.
func (h *Handler) login(r *http.Request, current bool) (*manage.Actor, error) {
	user, password, ok := r.BasicAuth()
	if !ok {
		return nil, errNoLogin
	}
	if len(h.service.CookieKey()) == 0 {
		return nil, errNoCluster
	}
	actor, err := h.service.Login(r, user, password)
	if !current || err != nil && !refusal.Is(err, refusal.Forbidden) {
		return actor, err
	}
	h.service.CatchUp(r.Context())
	return h.service.Login(r, user, password)
}

func problem(status int, name, reason string) reply {
	return reply{status, map[string]string{"error": name, "reason": reason}}
}

// failure gives an error RabbitMQ's status, which for a missing permission is 401.
func failure(err error) reply {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return problem(http.StatusRequestEntityTooLarge, "bad_request", err.Error())
	}
	if _, ok := errors.AsType[*manage.TooLargeError](err); ok {
		return problem(http.StatusRequestEntityTooLarge, "too_large", err.Error())
	}
	if errors.Is(err, errNoLogin) || errors.Is(err, auth.ErrRefused) || errors.Is(err, auth.ErrLoopbackOnly) {
		return problem(http.StatusUnauthorized, "not_authorized", err.Error())
	}
	refused, ok := errors.AsType[*refusal.Error](err)
	if !ok {
		return problem(http.StatusServiceUnavailable, "unavailable", err.Error())
	}
	switch refused.Kind {
	case refusal.NotFound:
		return problem(http.StatusNotFound, "Object Not Found", refused.Text)
	case refusal.Forbidden:
		return problem(http.StatusUnauthorized, "not_authorised", refused.Text)
	case refusal.Protected:
		return problem(http.StatusPreconditionFailed, "precondition_failed", refused.Text)
	default:
		return problem(http.StatusBadRequest, "bad_request", refused.Text)
	}
}
