package reset

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestARequestIsTakenOnceAndOnlyWhileFresh(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, requestFile)
	for age, want := range map[time.Duration]string{0: "request", 2 * maxAge: ""} {
		if err := place(dir, requestFile, []byte("request")); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(path, time.Time{}, time.Now().Add(-age)); err != nil {
			t.Fatal(err)
		}
		if got, err := take(path); string(got) != want || (err == nil) != (want != "") {
			t.Errorf("at age %v: got %q, %v; want %q", age, got, err, want)
		}
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("at age %v the directory still holds %v, %v", age, left, err)
		}
	}
}
