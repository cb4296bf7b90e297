package harness

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
)

// Patch changes a source file for one build, and not on disk.
type Patch struct {
	File string // From the module's root, with slashes.
	Old  string // Must occur exactly once. If it is empty, New is a whole new file.
	New  string
}

// PatchedBinary returns the path of warren built with patches. The name stands for them.
func PatchedBinary(t T, name string, patches ...Patch) string {
	t.Helper()
	return buildOnce(t, []string{"patched", name}, "-overlay="+Overlay(t, patches...))
}

// Overlay returns a file for go build -overlay, and fails if a patch no longer fits the source.
func Overlay(t T, patches ...Patch) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("patching warren: %v", err)
		}
	}
	root, err := moduleRoot()
	must(err)
	dir, replaced := TempDir(t), map[string]string{}
	for _, p := range patches {
		original, text := filepath.Join(root, filepath.FromSlash(p.File)), p.New
		if replaced[original] != "" {
			t.Fatalf("%s has two patches", p.File)
		}
		if p.Old != "" {
			source, err := os.ReadFile(original)
			must(err)
			if n := strings.Count(string(source), p.Old); n != 1 {
				t.Fatalf("a patch no longer fits: %s has %q %d times, not once", p.File, p.Old, n)
			}
			text = strings.Replace(string(source), p.Old, p.New, 1)
		}
		replaced[original] = filepath.Join(dir, strings.ReplaceAll(p.File, "/", "_"))
		must(os.WriteFile(replaced[original], []byte(text), 0o600))
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replaced})
	must(err)
	path := filepath.Join(dir, "overlay.json")
	must(os.WriteFile(path, overlay, 0o600))
	return path
}
