package ui_test

import (
	"net/http"
	"net/url"
	"testing"
)

func TestLoginAndLogout(t *testing.T) {
	v := visit(t, shared.Nodes[0])
	v.get("/").wantRedirect("/login")
	v.get("/login").want(http.StatusOK, `name="username"`, `type="password"`)
	v.logIn("guest", "wrong").want(http.StatusUnauthorized, "Wrong user name or password")
	v.get("/queues?q=a").wantRedirect("/login?next=%2Fqueues%3Fq%3Da")

	cookies := v.logIn("guest", "guest").wantRedirect("/").Cookies()
	if len(cookies) != 1 || !cookies[0].HttpOnly || cookies[0].SameSite != http.SameSiteLaxMode || cookies[0].Secure {
		t.Fatalf("the login set %v, want one cookie that is HttpOnly and SameSite", cookies)
	}
	for _, v.node = range shared.Nodes {
		v.get("/").want(http.StatusOK, "Overview", v.node.Name)
	}
	v.post("/logout").wantRedirect("/login")
	v.get("/").wantRedirect("/login")
}

func TestCookieIsSecureBehindHTTPS(t *testing.T) {
	v := visit(t, shared.Nodes[0])
	v.header.Set("X-Forwarded-Proto", "https")
	if cookie := v.logIn("guest", "guest").wantRedirect("/").Cookies()[0]; !cookie.Secure {
		t.Errorf("%v is not Secure", cookie)
	}
}

func TestLoginLeadsOnlyToOwnPages(t *testing.T) {
	for next, want := range map[string]string{
		"/queue?name=a%2Fb":         "/queue?name=a%2Fb",
		"//other.test":              "/",
		`/\other.test`:              "/",
		"https://other.test/queues": "/queues",
	} {
		visit(t, shared.Nodes[0]).post("/login?next="+url.QueryEscape(next), "username", "guest", "password", "guest").wantRedirect(want)
	}
}

func TestSessionEndsWithItsGrounds(t *testing.T) {
	w := newTenant(t, "management")
	v := w.visit()
	v.get("/").want(http.StatusOK)
	w.put(object{"password": "another", "tags": "management"}, "users", w.name)
	v.get("/").wantRedirect("/login")

	v.logIn(w.name, "another").wantRedirect("/")
	admin := visit(t, w.node)
	admin.logIn("guest", "guest")
	admin.post(w.at("/user/edit", w.name)).want(http.StatusSeeOther) // No tag is ticked, and the password stays.
	v.get("/").wantRedirect("/login")
	v.logIn(w.name, "another").want(http.StatusForbidden, "no management tag")
}

func TestGuestStaysOnLoopback(t *testing.T) {
	cookie := visit(t, shared.Nodes[0]).logIn("guest", "guest").Cookies()[0]
	v := visit(t, shared.Nodes[0])
	v.header.Set("Cookie", cookie.Name+"="+cookie.Value)
	v.get("/").want(http.StatusOK)
	v.host = "broker.test"
	v.get("/").wantRedirect("/login")
	v.logIn("guest", "guest").want(http.StatusUnauthorized, "can only log in from localhost")
}

func TestOtherSitesChangeNothing(t *testing.T) {
	w := newTenant(t, "management")
	c, v := w.connect(w.node), w.visit()
	c.declare("jobs", nil)
	c.send("jobs", "keep")
	purge := w.at("/queue/purge", "jobs")

	for _, v.header = range []http.Header{
		{"Sec-Fetch-Site": {"cross-site"}},
		{"Sec-Fetch-Site": {"same-site"}}, // Another port of this host, to which the cookie does go.
		{"Origin": {"http://other.test"}},
		{"Origin": {"null"}},
	} {
		v.post(purge).want(http.StatusForbidden, "another site")
		v.post("/logout").want(http.StatusForbidden)
		v.logIn("guest", "guest").want(http.StatusForbidden)
	}
	v.get(purge).want(http.StatusOK, "destroys 1 message")
	visit(t, w.node).post(purge).wantRedirect("/login?next=" + url.QueryEscape(purge))
	c.wantReady("jobs", 1)

	v.header = http.Header{"Origin": {w.node.HTTPURL()}}
	v.post(purge).want(http.StatusSeeOther)
	c.wantReady("jobs", 0)
}
