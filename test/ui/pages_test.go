package ui_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
)

func TestEveryPageKeepsNamesAsText(t *testing.T) {
	w := newTenant(t, "administrator")
	w.furnish()
	paths := map[string]bool{}
	for address, page := range w.visit().crawl() {
		paths[page.Request.URL.Path] = true
		wantIn(t, page.Header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self'; style-src 'self'", "frame-ancestors 'none'")
		if page.isPage() && (strings.Contains(page.body, "<img src=x") || strings.Contains(page.body, "ZgotmplZ")) {
			t.Errorf("%s has a name as markup, or lost one in escaping:\n%s", address, page.body)
		}
	}
	for _, path := range []string{"/queue/body", "/queue/redrive", "/exchange/unbind", "/channel", "/topic-permission/delete", "/policy/edit", "/user/limits"} {
		if !paths[path] {
			t.Errorf("no link led to %s", path)
		}
	}
}

func TestUsersSeeOnlyWhatTheyMay(t *testing.T) {
	other := newTenant(t, "management")
	theirs := other.connect(other.node)
	theirs.declare("secret", nil)
	theirs.send("secret", "secret")

	w := newTenant(t, "management")
	w.furnish()
	v := w.visit()
	for _, page := range v.crawl() {
		page.wantNo(other.name, "secret", "<h2>Nodes</h2>", `href="/users"`, "/policy/edit")
	}
	for _, address := range []string{
		"/users", "/user?name=guest", "/definitions/export", w.at("/vhost", w.name),
		other.at("/queues", ""), other.at("/queue/messages", "secret"), other.at("/queue/body", "secret"), other.at("/exchange", ""),
		"/connection?name=" + url.QueryEscape(theirs.connection.LocalAddr().String()+" -> "+other.node.AMQPAddr),
	} {
		v.get(address).want(http.StatusForbidden)
	}
	for _, address := range []string{
		"/users/new", "/user/edit?name=guest", "/user/delete?name=guest", "/user/limits?name=guest", "/permission/edit", "/definitions",
		"/vhosts/new", w.at("/vhost/delete", w.name), "/policies/new", w.at("/policy/delete", awkward),
		other.at("/queue/delete", "secret"), other.at("/queue/publish", "secret"),
	} {
		v.post(address, "name", "new", "vhost", w.name).want(http.StatusForbidden)
	}
	theirs.wantReady("secret", 1)
}

func TestPermissionsGovernQueues(t *testing.T) {
	w := newTenant(t, "management")
	c, v := w.connect(w.node), w.visit()
	c.declare("jobs", nil)
	c.send("jobs", "private body")
	w.permit("", "", "")

	v.get(w.at("/queue", "jobs")).want(http.StatusOK).wantNo("/queue/purge", "/queue/delete", "/queue/messages", "/queue/publish")
	v.get(w.at("/queue/messages", "jobs")).want(http.StatusForbidden).wantNo("private body")
	for _, path := range []string{"/queue/purge", "/queue/delete", "/queue/publish", "/queue/redrive", "/queues/new"} {
		v.post(w.at(path, "jobs"), "name", "new", "vhost", w.name).want(http.StatusForbidden)
	}
	w.permit(".*", ".*", ".*")
	c.wantReady("jobs", 1)
}

func TestErrorsStandBesideTheirFields(t *testing.T) {
	w := newTenant(t, "administrator")
	w.connect(w.node).declare("jobs", nil)
	v := w.visit()
	for _, bad := range []struct{ address, field, value string }{
		{"/queues/new", "name", ""},
		{"/queues/new", "name", "amq.mine"},
		{"/queues/new", "name", strings.Repeat("n", 256)},
		{"/queues/new", "x-message-ttl", "5 s"},
		{"/queues/new", "x-max-length", "-1"},
		{"/queues/new", "arguments", "no equals sign"},
		{"/policies/new", "pattern", "("},
		{"/policies/new", "priority", "high"},
		{"/users/new", "name", "guest"},
		{"/vhosts/new", "name", "/"},
		{w.at("/queue/bind", "jobs"), "source", "missing"},
		{w.at("/queue/bind", "jobs"), "routing_key", strings.Repeat("k", 256)},
		{w.at("/queue/redrive", "jobs"), "count", "0"},
		{w.at("/queue/redrive", "jobs"), "to", "missing"},
		{w.at("/queue/publish", "jobs"), "priority", "256"},
		{w.at("/user/limits", w.name), "max-channels", "many"},
	} {
		page := v.post(bad.address, "name", "new", "vhost", w.name, "source", "amq.direct", "apply-to", "all", "max-length", "1", bad.field, bad.value)
		if page.StatusCode < http.StatusBadRequest || !strings.Contains(page.body, `id="error-`+bad.field+`"`) {
			t.Errorf("%s with %s=%q: status %d, and no error beside the field", bad.address, bad.field, bad.value, page.StatusCode)
		}
	}
	v.get(w.at("/queue", "new")).want(http.StatusNotFound)
	v.post(w.at("/queue/publish", "jobs"), "body", strings.Repeat("b", 4<<20)).want(http.StatusBadRequest, "at most 4.0 MiB")
}

func TestBrowsingPagesAndDownloads(t *testing.T) {
	w := newTenant(t, "management")
	c, v := w.connect(w.node), w.visit()
	c.declare("jobs", nil)
	for i := 1; i <= 21; i++ {
		c.send("jobs", fmt.Sprintf("job %d.", i))
	}
	messages := w.at("/queue/messages", "jobs")
	v.get(messages).want(http.StatusOK, "job 1.", "job 20.", "1–20 of 21").wantNo("job 21.")
	links := v.get(messages+"&page=99").want(http.StatusOK, "job 21.", "21–21 of 21").links()
	links = slices.DeleteFunc(links, func(link string) bool { return !strings.HasPrefix(link, "/queue/body") })
	if len(links) != 1 {
		t.Fatalf("the last page offers the downloads %q", links)
	}
	download := links[0]
	if got := v.get(download).want(http.StatusOK).body; got != "job 21." {
		t.Errorf("downloaded %q", got)
	}

	if first := c.take("jobs"); string(first.Body) != "job 1." || first.Redelivered {
		t.Errorf("browsing disturbed the queue: its head is %q, redelivered %v", first.Body, first.Redelivered)
	}
	c.send("jobs", "another takes its place")
	v.get(download).want(http.StatusNotFound, "has moved")
}
