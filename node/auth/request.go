package auth

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// LocalRequest reports whether a request comes from loopback and is addressed to a loopback
// name. The second half keeps out a web page whose own name has been rebound to this machine,
// and the remote clients of a proxy that runs here and passes Host on or says whom it serves.
func LocalRequest(r *http.Request) bool {
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil || !peer.Addr().IsLoopback() || r.Header.Get("Forwarded")+r.Header.Get("X-Forwarded-For") != "" {
		return false
	}
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.IsLoopback()
	}
	return host == "localhost" || strings.HasSuffix(host, ".localhost")
}
