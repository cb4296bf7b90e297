package httpapi

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// route is a method and a path, some of whose segments are {names}. An http.ServeMux would do,
// but its wildcards never match the default virtual host, %2F.
type route struct {
	method   string
	segments []string
	serve    endpoint
	local    bool // It describes the node, and needs no current replica.
}

func on(pattern string, serve endpoint) route {
	method, path, _ := strings.Cut(pattern, " ")
	return route{method: method, segments: strings.Split(path, "/"), serve: serve}
}

func onLocal(pattern string, serve endpoint) route {
	r := on(pattern, serve)
	r.local = true
	return r
}

// match returns the first route for a request and sets its path values, or else the methods
// that its path has.
func match(routes []route, r *http.Request) (found *route, allowed []string) {
	path := strings.TrimSuffix(strings.TrimPrefix(r.URL.EscapedPath(), Prefix), "/")
	segments := strings.Split(path, "/")
	for i := range routes {
		candidate := &routes[i]
		if !slices.EqualFunc(candidate.segments, segments, fits) {
			continue
		}
		if candidate.method != r.Method && (candidate.method != http.MethodGet || r.Method != http.MethodHead) {
			allowed = append(allowed, candidate.method)
			continue
		}
		for i, segment := range candidate.segments {
			if isName(segment) {
				value, _ := url.PathUnescape(segments[i]) // EscapedPath is always well formed.
				r.SetPathValue(strings.Trim(segment, "{}"), value)
			}
		}
		return candidate, nil
	}
	return nil, allowed
}

func isName(segment string) bool { return strings.HasPrefix(segment, "{") }

// fits lets only an exchange have the empty name, which elsewhere would stand for "all".
func fits(pattern, segment string) bool {
	return pattern == segment || isName(pattern) && (segment != "" || pattern == "{exchange}")
}
