package ui

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"warren/node/auth"
	"warren/node/manage"
)

const (
	sessionLifetime = 12 * time.Hour
	doubtInterval   = 200 * time.Millisecond
	maxLoginSize    = 64 << 10
)

var errStarting = errors.New("this node has not caught up with its cluster yet; try again in a moment")

// session is what a login cookie claims. No node stores it, so every node can honour it.
type session struct {
	user    string
	expires int64 // Unix seconds.
}

// seal returns the value of the cookie. Signing the password's hash ends the session when the
// password changes.
func (s session) seal(key, passwordHash []byte) string {
	claim := fmt.Sprintf("%x.%d", s.user, s.expires)
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%x", claim, passwordHash)
	return claim + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// claimOf reads a cookie without verifying it. A malformed one will not equal its seal.
func claimOf(cookie string) session {
	encodedUser, rest, _ := strings.Cut(cookie, ".")
	encodedExpiry, _, _ := strings.Cut(rest, ".")
	user, _ := hex.DecodeString(encodedUser)
	expires, _ := strconv.ParseInt(encodedExpiry, 10, 64)
	return session{string(user), expires}
}

func genuine(cookie string, key, passwordHash []byte, now time.Time) bool {
	claim := claimOf(cookie)
	return len(key) > 0 && now.Unix() < claim.expires && hmac.Equal([]byte(cookie), []byte(claim.seal(key, passwordHash)))
}

// sessionCookie names the cookie after the cluster: browsers share cookies between ports, so
// two clusters behind one host name would log each other out.
func (s *server) sessionCookie() string {
	digest := sha256.Sum256(s.service.CookieKey())
	return fmt.Sprintf("warren_session_%x", digest[:4])
}

// setCookie deletes the cookie if its lifetime is negative.
func (r *request) setCookie(name, value string, lifetime time.Duration) {
	http.SetCookie(r.w, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: int(lifetime.Seconds()),
		HttpOnly: true,
		SameSite: http.SameSiteLaxMode, // Strict would ask for a login after each link from an alert.
		Secure:   r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	})
}

// authenticate returns the user whose cookie came with the request, or nil.
func (r *request) authenticate() *manage.Actor {
	cookie, err := r.Cookie(r.sessionCookie())
	if err != nil {
		return nil
	}
	if actor := r.holderOf(cookie.Value); actor != nil {
		return actor
	}
	if now := time.Now(); now.Unix() >= claimOf(cookie.Value).expires || !r.mayDoubt(now) {
		return nil
	}
	r.service.CatchUp(r.Context()) // The user or the password may be newer than this replica.
	return r.holderOf(cookie.Value)
}

// mayDoubt rations catching up for the sake of a bad cookie: anyone can send one, and each time
// costs the cluster a log entry.
func (s *server) mayDoubt(now time.Time) bool {
	slot := now.UnixNano() / int64(doubtInterval)
	return s.lastDoubt.Swap(slot) != slot
}

func (r *request) holderOf(cookie string) *manage.Actor {
	actor, err := r.service.As(r.Context(), claimOf(cookie).user)
	if err != nil || !genuine(cookie, r.service.CookieKey(), actor.PasswordHash(), time.Now()) {
		return nil
	}
	if actor.LoopbackOnly() && !auth.LocalRequest(r.Request) {
		return nil
	}
	return actor
}

func (r *request) askToLogIn() error {
	switch {
	case r.isRefresh() && !r.service.Ready():
		return errStarting // It may not know the user yet, and the page should wait until it does.
	case r.isRefresh():
		r.w.WriteHeader(http.StatusUnauthorized)
	case r.URL.RequestURI() == "/":
		r.redirect("/login")
	default:
		r.redirect(address("/login", "next", r.URL.RequestURI()))
	}
	return nil
}

type loginView struct{ User, Error string }

func (r *request) renderLogin(status int, view loginView) {
	r.render(status, &page{template: "login", Title: "Log in", Data: view})
}

func showLogin(r *request) error {
	r.takeNotice()
	r.renderLogin(http.StatusOK, loginView{})
	return nil
}

func logIn(r *request) error {
	r.Body = http.MaxBytesReader(r.w, r.Body, maxLoginSize)
	user := r.PostFormValue("username")
	actor, err := r.service.Login(r.Request, user, r.PostFormValue("password"))
	if err != nil {
		status, text := r.loginFailure(err)
		r.renderLogin(status, loginView{user, text})
		return nil
	}
	s := session{user, time.Now().Add(sessionLifetime).Unix()}
	r.setCookie(r.sessionCookie(), s.seal(r.service.CookieKey(), actor.PasswordHash()), sessionLifetime)
	r.redirect(localAddress(r.query.Get("next")))
	return nil
}

func (s *server) loginFailure(err error) (status int, text string) {
	switch {
	case statusOf(err) == http.StatusForbidden:
		return http.StatusForbidden, "This user has no management tag, and so can only connect over AMQP."
	case errors.Is(err, auth.ErrBusy):
		return http.StatusServiceUnavailable, explain(err)
	case len(s.service.CookieKey()) == 0:
		return http.StatusServiceUnavailable, explain(errStarting)
	}
	return http.StatusUnauthorized, explain(err)
}

// localAddress returns next if it is one of the UI's pages, so that a link to the login form
// cannot lead on to another site.
func localAddress(next string) string {
	u, err := url.Parse(next)
	if err != nil || pages[u.Path] == nil && dialogs[u.Path] == nil {
		return "/"
	}
	return (&url.URL{Path: u.Path, RawQuery: u.RawQuery}).String()
}

func logOut(r *request) error {
	r.setCookie(r.sessionCookie(), "", -time.Second)
	r.redirect("/login")
	return nil
}
