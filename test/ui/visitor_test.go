package ui_test

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"warren/test/harness"
)

// visitor is a browser with no script, which follows no redirect.
type visitor struct {
	t      *testing.T
	node   *harness.Node
	client *http.Client
	host   string      // Replaces the Host of requests, as a proxy would.
	header http.Header // Added to requests.
}

type answer struct {
	*http.Response
	t    *testing.T
	body string
}

func visit(t *testing.T, node *harness.Node) *visitor {
	jar, err := cookiejar.New(nil)
	must(t, err)
	return &visitor{t: t, node: node, header: http.Header{}, client: &http.Client{
		Jar: jar, Timeout: harness.Patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (w *tenant) visit() *visitor {
	w.t.Helper()
	v := visit(w.t, w.node)
	v.logIn(w.name, password).want(http.StatusSeeOther)
	return v
}

func (v *visitor) logIn(user, password string) answer {
	v.t.Helper()
	return v.post("/login", "username", user, "password", password)
}

func (v *visitor) get(address string) answer {
	v.t.Helper()
	return v.do(http.MethodGet, address, "")
}

// post submits a form of names and values in turn.
func (v *visitor) post(address string, pairs ...string) answer {
	v.t.Helper()
	form := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		form.Set(pairs[i], pairs[i+1])
	}
	return v.do(http.MethodPost, address, form.Encode())
}

func (v *visitor) do(method, address, form string) answer {
	v.t.Helper()
	request, err := http.NewRequest(method, v.node.HTTPURL()+address, strings.NewReader(form))
	must(v.t, err)
	request.Host, request.Header = v.host, v.header.Clone()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := v.client.Do(request)
	must(v.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(v.t, err)
	return answer{response, v.t, string(body)}
}

func (a answer) want(status int, texts ...string) answer {
	a.t.Helper()
	if a.StatusCode != status {
		a.t.Fatalf("%s %s: status %d, want %d:\n%s", a.Request.Method, a.Request.URL, a.StatusCode, status, a.body)
	}
	wantIn(a.t, html.UnescapeString(a.body), texts...)
	return a
}

func (a answer) wantNo(texts ...string) {
	a.t.Helper()
	for _, text := range texts {
		if strings.Contains(html.UnescapeString(a.body), text) {
			a.t.Fatalf("%s shows %q", a.Request.URL, text)
		}
	}
}

func (a answer) wantRedirect(location string) answer {
	a.t.Helper()
	if got := a.want(http.StatusSeeOther).Header.Get("Location"); got != location {
		a.t.Fatalf("%s leads to %q, want %q", a.Request.URL, got, location)
	}
	return a
}

var linkPattern = regexp.MustCompile(`(?:href|src)="([^"#][^"]*)"`)

func (a answer) links() (links []string) {
	for _, match := range linkPattern.FindAllStringSubmatch(a.body, -1) {
		links = append(links, html.UnescapeString(match[1]))
	}
	return links
}

// crawl follows links from the overview and returns each page by its address. It leaves out
// other orders of one table, and the built-in exchanges.
func (v *visitor) crawl() map[string]answer {
	v.t.Helper()
	skipped := regexp.MustCompile(`[?&](sort=|name=amq\.[^p])`)
	pages := map[string]answer{}
	for pending := []string{"/"}; len(pending) > 0; pending = pending[1:] {
		address := pending[0]
		if _, seen := pages[address]; seen || skipped.MatchString(address) {
			continue
		}
		if !strings.HasPrefix(address, "/") || strings.HasPrefix(address, "//") {
			v.t.Fatalf("a page refers to %q, which is not on this host", address)
		}
		pages[address] = v.get(address).want(http.StatusOK)
		if pages[address].isPage() {
			pending = append(pending, pages[address].links()...)
		}
	}
	return pages
}

func (a answer) isPage() bool { return strings.HasPrefix(a.Header.Get("Content-Type"), "text/html") }
