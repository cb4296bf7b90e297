package ui

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"time"
)

const noticeCookie = "warren_notice"

// notice tells the user what came of an action.
type notice struct {
	Text    string
	Warning bool
	Details []string `json:"-"` // Too long for a cookie, so only for a dialog that stays open.
}

func done(format string, args ...any) notice { return notice{Text: fmt.Sprintf(format, args...)} }

func warn(format string, args ...any) notice {
	return notice{Text: fmt.Sprintf(format, args...), Warning: true}
}

// leaveNotice keeps a notice for the page that a redirect leads to.
func (r *request) leaveNotice(n notice) {
	n.Text = clip(n.Text, 400)    // Browsers drop a cookie over 4 KiB.
	encoded, _ := json.Marshal(n) // Strings always encode.
	r.setCookie(noticeCookie, base64.RawURLEncoding.EncodeToString(encoded), time.Minute)
}

func (r *request) takeNotice() {
	cookie, err := r.Cookie(noticeCookie)
	if err != nil || r.isRefresh() {
		return
	}
	r.setCookie(noticeCookie, "", -time.Second)
	if encoded, err := base64.RawURLEncoding.DecodeString(cookie.Value); err == nil {
		_ = json.Unmarshal(encoded, &r.notice) // A damaged notice is none.
	}
}
