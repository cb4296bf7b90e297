package ops

import (
	"net/http"
	"strings"
	"testing"
)

func TestTheHealthCheckSeesACertificateExpire(t *testing.T) {
	t.Parallel()
	n := startSecure(t) // Its certificate lasts for an hour.
	for within, want := range map[string]int{
		"0/days":  http.StatusOK,
		"1/days":  http.StatusServiceUnavailable,
		"2/years": http.StatusServiceUnavailable,
		"1/hours": http.StatusBadRequest,
	} {
		status, reply, err := n.Request(http.MethodGet, "/api/health/checks/certificate-expiration/"+within, "")
		must(t, err)
		if status != want || status == http.StatusServiceUnavailable && !strings.Contains(string(reply), "certfile_expires_on") {
			t.Errorf("within %s: got %d %s, want %d", within, status, reply, want)
		}
	}
}
